"""What to paste into each client, for one endpoint and key."""

import json
import shlex
from typing import NamedTuple


class ClientConfig(NamedTuple):
    client: str
    place: str
    text: str


def client_configs(name: str, endpoint: str, key: str) -> list[ClientConfig]:
    server = {"url": endpoint, "headers": {"Authorization": f"Bearer {key}"}}
    header = f"Authorization: Bearer {key}"
    claude = ["claude", "mcp", "add", "--transport", "http", name, endpoint, "--header", header]
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search", "arguments": {}}}
    curl = [
        ["curl", endpoint],
        ["-H", header],
        ["-H", "Content-Type: application/json"],
        ["-H", "Accept: application/json, text/event-stream"],
        ["-d", json.dumps(call)],
    ]
    return [
        ClientConfig("Claude Code", "in a terminal", shlex.join(claude)),
        ClientConfig("Cursor", "in ~/.cursor/mcp.json", json.dumps({"mcpServers": {name: server}}, indent=2)),
        ClientConfig("VS Code", "in mcp.json", json.dumps({"servers": {name: {"type": "http", **server}}}, indent=2)),
        ClientConfig("curl", "lists the sources", " \\\n  ".join(map(shlex.join, curl))),
    ]
