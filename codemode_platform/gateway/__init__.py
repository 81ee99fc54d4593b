"""MCP over Channels: authentication, the transports and the three meta-tools."""
