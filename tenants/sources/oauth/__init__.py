"""OAuth towards sources, on the MCP SDK's client. That loads slowly, so `accounts` and `config` do without it."""
