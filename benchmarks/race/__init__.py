"""Eight workloads over MCP, against two peers that have no authentication, policy or audit log."""
