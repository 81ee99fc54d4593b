"""An MCP server on the official SDK: `sdk_server.py stdio`, or `sdk_server.py sse|streamable-http PORT`."""

import os
import sys

from mcp.server import MCPServer

server = MCPServer("test")


@server.tool()
def about() -> dict[str, object]:
    return {"pid": os.getpid(), "env": dict(os.environ)}


@server.tool()
def die() -> None:
    os._exit(3)


if sys.argv[1] == "stdio":
    print("a log line among the messages", flush=True)
    server.run("stdio")
else:
    server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
