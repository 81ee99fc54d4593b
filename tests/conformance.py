"""Runs the official MCP conformance suite against a tenant: `make conformance`. It needs Node 22."""

import json
import re
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from tests.support.platform import Platform
from tests.support.upstream import READ, Upstream

SUITE = ["npx", "--yes", "@modelcontextprotocol/conformance@0.2.0-alpha.12"]
CONTENT = ["simple-text", "image", "audio", "embedded-resource", "mixed-content", "error", "with-progress"]
BOTH = [
    *("tools-list", "json-schema-2020-12", "dns-rebinding-protection"),
    *(f"tools-call-{kind}" for kind in CONTENT),
]
SCENARIOS = {
    "2025-11-25": ["server-initialize", "ping", *BOTH],
    "2026-07-28": [
        "server-stateless",
        "server-sse-multiple-streams",
        "caching",
        "http-header-validation",
        "http-custom-header-server-validation",
        *BOTH,
    ],
}
# Checks within those scenarios that need what a tools-only server does not have. docs/conformance.md has the reasons.
NOT_APPLICABLE = re.compile("prompts|resources|undeclared-capability|missing-capability")

SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": {"type": "string"}, "email": {"type": "string"}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


class AddKey(socketserver.BaseRequestHandler):
    """The suite cannot send a key, so this adds one to each request, and changes nothing else."""

    def handle(self):
        tenant = self.server.tenant
        with socket.create_connection(("127.0.0.1", tenant.platform.port)) as onward:
            threading.Thread(target=relay, args=(onward, self.request), daemon=True).start()
            relay(self.request, onward, f"Authorization: Bearer {tenant.key}\r\n".encode())


def relay(source, target, header=b""):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(re.sub(rb"\A[A-Z]+ /\S* HTTP/1.1\r\n", lambda line: line[0] + header, data))
        target.shutdown(socket.SHUT_RDWR)


def checks_of(url, revision, scenario):
    with tempfile.TemporaryDirectory() as folder:
        options = ["--url", url, "--spec-version", revision, "--scenario", scenario, "-o", folder]
        done = subprocess.run([*SUITE, "server", *options], capture_output=True, text=True)
        checks = [check for file in Path(folder).rglob("checks.json") for check in json.loads(file.read_text())]
    assert checks, done.stdout + done.stderr
    return checks


def fixture_tenant(platform, upstream):
    upstream.tools = [
        {"name": "schema_2020_12_tool", "description": "Rich.", "inputSchema": SCHEMA, "annotations": READ}
    ]
    sources = [{"name": "test", "kind": "python", "toolset": "conformance:toolset"}, upstream.source(name="json")]
    tenant = platform.tenant("conformance", sources)
    tenant.change_policy(always_visible=[tool["name"] for tool in tenant.rows("tools/")])
    return tenant


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Platform(Path(folder), CODEMODE_EGRESS_ALLOW="127.0.0.1").serving() as platform,
        Upstream() as upstream,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), AddKey) as proxy,
    ):
        proxy.tenant, proxy.daemon_threads = fixture_tenant(platform, upstream), True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url, failures = f"http://127.0.0.1:{proxy.server_address[1]}/t/conformance/mcp", 0
        for revision, scenarios in SCENARIOS.items():
            for scenario in scenarios:
                checks = [
                    check for check in checks_of(url, revision, scenario) if not NOT_APPLICABLE.search(check["id"])
                ]
                wrong = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
                print(f"{revision} {scenario}: {sum(check['status'] == 'SUCCESS' for check in checks)} passed")
                for check in checks:
                    if check["status"] != "SUCCESS":
                        print(f"    {check['status']} {check['id']}: {check.get('errorMessage', '')}")
                failures += len(wrong)
        # Several scenarios would also pass on an error, so the audit log has the last word on their calls.
        outcomes = set(proxy.tenant.call_statuses())
        print(*sorted(outcomes), sep="\n")
        failures += {tool for tool, status in outcomes if status != "ok"} != {"test_error_handling"}
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
