"""Sources that are MCP servers.

The client is written on aiohttp rather than taken from the SDK, so that a result reaches the worker as the bytes that
the upstream sent, without being decoded on the way: several times faster, and exact for any number.
"""
