"""The authorization server, through which a member lets an MCP client act as them in one tenant."""
