"""Drives a Codemode installation as its users do: by command, MCP and REST."""

import io
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import httpx2
from django.core.management import CommandError, call_command
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from tests.support.databases import Database, provide_database
from tests.support.processes import eventually, free_port, in_background

ROOT = Path(__file__).parents[2]
COMMAND = os.environ.get("CODEMODE_UNDER_TEST") or str(Path(sys.executable).with_name("codemode"))
MCP_HEADERS = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}
# Without its bytecode, every server and command would compile the project again.
NOT_INHERITED = ("CODEMODE_", "DATABASE_", "REDIS_", "PYTHONDONTWRITEBYTECODE")

http = httpx2.Client(trust_env=False, timeout=30, limits=httpx2.Limits(max_connections=None))


class Platform:
    runs_commands_in_process = False

    def __init__(self, folder, *, migrated=True, **env):
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
        path = os.pathsep.join([str(ROOT / "tests/support/toolsets"), str(ROOT / "examples")])
        self.env = {**inherited, "CODEMODE_DATA_DIR": str(folder / "data"), "PYTHONPATH": path}
        self.env |= {"CODEMODE_SEARCH_MODEL": "off", **env}
        self.data = Path(self.env["CODEMODE_DATA_DIR"])
        self.database = self.data / "codemode.sqlite3"
        if "DATABASE_URL" not in env:
            self.env |= provide_database(self.data, self._migrate if migrated else None)

    def _migrate(self, **env):
        done = self.shell("migrate", "--skip-checks", **env)
        assert done.returncode == 0, done.stderr

    @property
    def db(self):
        return Database(self.env)

    @property
    def output(self):
        """What the latest server printed."""
        return (self.folder / "output").read_text()

    @property
    def password(self):
        return re.search(r"Password +(\S+)", self.output)[1]

    @contextmanager
    def serving(self, *options):
        with (self.folder / "output").open("w") as output:
            command = [COMMAND, "serve", "--port", str(self.port), *options]
            self.process = subprocess.Popen(
                command, env=self.env, cwd=self.folder, stdout=output, stderr=output, start_new_session=True
            )
        try:
            eventually(lambda: "Codemode is ready" in self.output or self.process.poll() is not None, 60)
            assert self.process.poll() is None, self.output
            yield self
        finally:
            self.process.send_signal(signal.SIGTERM)
            try:
                self.process.wait(30)
            finally:
                self.process.kill()

    def end_leases(self):
        """Spares a test the wait until a killed server counts as dead."""
        self.db.sql("DELETE FROM sandbox_process")

    def shell(self, *words, input=None, **env):
        command = [COMMAND, *map(str, words)]
        return subprocess.run(command, env=self.env | env, cwd=self.folder, input=input, capture_output=True, text=True)

    def command(self, *words):
        """The command's output. Raises CommandError."""
        if not self.runs_commands_in_process:
            done = self.shell(*words)
            if done.returncode:
                raise CommandError(done.stderr)
            return done.stdout
        output = io.StringIO()
        in_background(lambda: call_command(*map(str, words), stdout=output)).result()  # clear of any event loop
        return output.getvalue()

    def apply(self, data, *options):
        file = self.folder / "tenant.json"
        file.write_text(json.dumps(data))
        return self.command("apply", file, *options)

    def tenant(self, slug, sources, limits=None, **policy):
        file = {"tenant": slug, "limits": limits, "sources": sources, "policies": {"default": policy}}
        self.apply(file)
        return Tenant(self, slug, self.command("key", "create", slug).strip(), file)


@dataclass
class Reply:
    result: dict

    @property
    def texts(self):
        return [block["text"] for block in self.result["content"] if block["type"] == "text"]

    @property
    def text(self):
        assert not self.result["isError"], self.texts
        return self.texts[0]

    @property
    def value(self):
        return json.loads(self.text)

    @property
    def failure(self):
        assert self.result["isError"], self.texts
        return json.loads(self.texts[0])

    @property
    def code(self):
        return self.failure["error"]["code"]

    @property
    def message(self):
        return self.failure["error"]["message"]


@dataclass
class Tenant:
    platform: Platform
    slug: str
    key: str
    file: dict | None = None
    admin: "Tenant | None" = None

    @property
    def endpoint(self):
        return f"{self.platform.url}/t/{self.slug}/mcp"

    @property
    def headers(self):
        return {"Authorization": f"Bearer {self.key}"}

    def with_new_key(self, *options):
        return replace(self, key=self.platform.command("key", "create", self.slug, *options).strip())

    def change_policy(self, **settings):
        self.file["policies"]["default"].update(settings)
        return self.platform.apply(self.file)

    @asynccontextmanager
    async def client(self, mode="auto", **options):
        """The official client. `mode` is one of its own, or "sse"."""
        async with httpx2.AsyncClient(headers=self.headers, trust_env=False, timeout=30) as connection:
            if mode == "sse":
                transport, mode = sse_client(self.endpoint.removesuffix("mcp") + "sse", headers=self.headers), "legacy"
            else:
                transport = streamable_http_client(self.endpoint, http_client=connection)
            async with Client(transport, mode=mode, **options) as client:
                yield client

    def rpc(self, method, params, headers=None):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        response = http.post(self.endpoint, json=request, headers=MCP_HEADERS | self.headers | (headers or {}))
        assert response.status_code == 200, response.text
        return json.loads(response.text.rpartition("\ndata: ")[2])

    def call(self, tool, **arguments):
        return Reply(self.rpc("tools/call", {"name": tool, "arguments": arguments})["result"])

    def execute(self, script):
        return self.call("execute", script=script)

    def get(self, path):
        return http.get(f"{self.platform.url}/api/v1/tenants/{self.slug}/{path}", headers=self.headers)

    def rows(self, path):
        page = self.get(path).raise_for_status().json()
        rows = page["results"]
        while page["next"]:
            page = http.get(page["next"], headers=self.headers).json()
            rows += page["results"]
        return rows

    def tools(self, query=""):
        """Those that its policy hides too."""
        self.admin = self.admin or self.with_new_key("--role", "admin")
        return self.admin.rows(f"tools/?{query}")

    def call_statuses(self):
        return [(call["tool"], call["status"]) for call in reversed(self.rows("calls/"))]
