"""Real servers of the official SDK, over each transport."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from django.core.management import CommandError

from tests.support.platform import ROOT
from tests.support.processes import eventually, free_port

SERVER = [sys.executable, str(ROOT / "tests/support/servers/sdk_server.py")]
EFFECTS = {"effects": {"about": "read", "die": "write"}}
STDIO = {"name": "sdk", "kind": "stdio", "command": [*SERVER, "stdio"], **EFFECTS}
ABOUT = "callTool('sdk_about')"


@contextmanager
def http_server(transport, port):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        [*SERVER, transport, str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            eventually(is_listening, 30)
            yield server
        finally:
            server.kill()


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
def test_a_server_is_used_again_after_it_restarts(make_tenant, transport, path):
    port = free_port()
    with http_server(transport, port) as first:
        tenant = make_tenant({"name": "sdk", "kind": "mcp", "url": f"http://127.0.0.1:{port}/{path}", **EFFECTS})
        assert tenant.execute(ABOUT).value["pid"] == first.pid
        assert tenant.execute("callTool('sdk_die')").failure["calls"][0]["status"] == "unknown"
    assert tenant.execute(ABOUT).code == "upstream_unavailable"
    with http_server(transport, port) as second:
        assert tenant.execute(ABOUT).value["pid"] == second.pid


def test_a_process_gets_a_clean_environment_and_serves_one_tenant(make_tenant):
    ours, theirs = make_tenant(STDIO | {"env": {"REGION": "eu", "API_TOKEN": "very-private"}}), make_tenant(STDIO)
    about = ours.execute(ABOUT).value
    assert about["env"].keys() <= {"PATH", "HOME", "LANG", "TMPDIR", "LC_CTYPE", "REGION", "API_TOKEN"}
    assert (about["env"]["REGION"], about["env"]["API_TOKEN"]) == ("eu", "[redacted]")
    assert ours.execute(ABOUT).value["pid"] == about["pid"] != theirs.execute(ABOUT).value["pid"]


def test_a_process_is_started_again_and_ends_with_its_source(platform, make_tenant):
    tenant = make_tenant(STDIO)
    script = f"[(await {ABOUT}).pid, await callTool('sdk_die').catch((e) => e.code), (await {ABOUT}).pid]"
    first, code, second = tenant.execute(script).value
    assert code == "upstream_unavailable" and first != second
    os.kill(second, signal.SIGKILL)
    third = tenant.execute(ABOUT).value["pid"]
    platform.apply({"tenant": tenant.slug})
    eventually(lambda: not Path(f"/proc/{third}").exists())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-program"], "no-such-program cannot be started"),
        (["npx -y server"], "Give the program apart from its arguments"),
        (["sh", "-c", "echo no config >&2; exit 4"], "status 4, saying: no config"),
    ],
)
def test_a_process_that_cannot_start_says_why(platform, slug, command, message):
    with pytest.raises(CommandError, match=message):
        platform.apply({"tenant": slug, "sources": [STDIO | {"command": command}]})


def test_a_desktop_clients_servers_are_added_to_a_tenant(platform, make_tenant, upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_REGION", "eu")
    servers = {
        "my_files": {"command": SERVER[0], "args": [SERVER[1], "stdio"], "env": {"REGION": "${env:MY_REGION}"}},
        "code.example/some-long-owner-name/servers/Café": {"url": upstream.url, "headers": {"X-Version": 2}},
        "also off": {"command": "no-such-program", "enabled": False},
        "remote": {"type": "http", "url": upstream.url, "autoApprove": []},
        "off": {"command": "no-such-program", "disabled": True},
    }
    file = tmp_path / "client.json"
    file.write_text(json.dumps({"mcpServers": servers, "theme": "dark"}))
    with pytest.raises(CommandError, match="--tenant"):
        platform.command("apply", file)
    tenant = make_tenant(allow_destructive=True)
    platform.command("apply", file, "--tenant", tenant.slug)
    assert tenant.call("search").text == "Cafe: 9 tools\ndata: 3 tools\nmy-files: 2 tools\nremote: 9 tools"
    assert tenant.execute("callTool('my-files_about')").value["env"]["REGION"] == "eu"


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("a", {"disabled": "false"}, "a.disabled: Expected true or false"),
        ("a", {"excludeTools": ["wipe"]}, "deny rule"),
        ("a", {"envFile": ".env"}, "Give the variables in env"),
        ("a", {"cwd": "/no/such/folder"}, "cwd /no/such/folder is not a folder"),
        ("天气", {}, "Rename this server"),
    ],
)
def test_a_desktop_setting_that_cannot_be_followed_is_named(platform, slug, name, settings, message):
    with pytest.raises(CommandError, match=message):
        platform.apply({"mcpServers": {name: {"command": "true", **settings}}}, "--tenant", slug)


def test_a_notice_from_a_server_of_the_newest_revision_starts_a_sync(platform, make_tenant):
    inner = make_tenant()
    outer = make_tenant({"name": "inner", "kind": "mcp", "url": inner.endpoint, "headers": inner.headers})
    assert outer.execute("callTool('inner_search')").text == "data: 3 tools"
    inner.change_policy(always_visible=["data_aggregate_sum"])
    eventually(lambda: outer.rows("tools/?name=inner_data_aggregate_sum"))


def test_what_a_process_says_as_it_fails_to_start_reaches_no_script(make_tenant, tmp_path):
    (launcher := tmp_path / "launch").write_text(
        f"exec {sys.executable} {ROOT}/tests/support/servers/sdk_server.py stdio"
    )
    tenant = make_tenant({"name": "sdk", "kind": "stdio", "command": ["sh", str(launcher)], "unannotated": "write"})
    launcher.write_text("echo host detail >&2; exit 7")
    message = tenant.execute("callTool('sdk_about')").message
    assert "status 7" in message and "host detail" not in message
