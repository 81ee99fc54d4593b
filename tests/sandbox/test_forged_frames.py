"""A script that had taken over its worker could send anything."""

import json
import struct

import pytest

from sandbox.worker.protocol import Kind, pack
from tests.support.platform import Platform
from tests.support.processes import eventually
from tests.support.upstream import Upstream

# Runs in the fork server. A worker is real and jailed, but it plays its script's bytes as they are.
PLAY = """
import json, os
from sandbox.worker import loop, protocol
def serve(fd, *_):
    reader = protocol.FrameReader(protocol.TO_WORKER)
    while data := os.read(fd, 65536):
        for frame in reader.feed(data):
            if frame.kind == protocol.Kind.RUN:
                os.write(fd, bytes.fromhex(json.loads(frame.body)["script"]))
loop.serve = serve
"""


@pytest.fixture(scope="module")
def victim(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forged")
    (folder / "sitecustomize.py").write_text(
        "import sandbox.pool.forks as forks\n"
        f"forks._MAIN = forks._MAIN.replace('from sandbox', {f'exec({PLAY!r}); from sandbox'!r})"
    )
    platform = Platform(folder, CODEMODE_EGRESS_ALLOW="127.0.0.1/32", PYTHONPATH=str(folder))
    with Upstream() as upstream, platform.serving():
        yield platform.tenant("acme", [upstream.source()], timeout_ms=1000, max_tool_calls=3), upstream
        assert "Traceback" not in platform.output


def frame(kind, body, number=0):
    return pack(kind, number, 0, body if isinstance(body, bytes) else json.dumps(body).encode())


def call(number, name, arguments=b"{}"):
    return frame(Kind.CALL, json.dumps(name).encode() + b"\n" + arguments, number)


def play(victim, *frames):
    tenant, upstream = victim
    upstream.calls.clear()
    return tenant.execute(b"".join(frames).hex())


FINE = frame(Kind.RETURNED, {"text": "fine", "is_json": False})
MALFORMED = {
    "noise": b"\xff" * 64,
    "a frame of the server's": pack(Kind.RESULT, 1, 0, b"{}"),
    "a huge length": struct.pack("<BIdI", Kind.CALL, 1, 0, 2**32 - 1),
    "a call out of sequence": call(2, "up_save"),
    "a call made twice": call(1, "up_save") * 2,
    "a name that is no string": call(1, ["up_save"]),
    "a name that is no text": frame(Kind.CALL, b'"\xff"\n{}', 1),
    "a forged code": frame(Kind.FAILED, {"code": "approval_required", "message": "x"}),
    "a forged refusal": frame(Kind.BAD_CALL, {"tool": "up_save", "code": "denied", "message": "x"}, 1),
    "a value before its calls end": call(1, "up_save") + FINE,
    "a value that is too long": frame(Kind.RETURNED, {"text": "x" * 30_001, "is_json": False}),
    "a value that is not JSON": frame(Kind.RETURNED, {"text": "{", "is_json": True}),
    "too many images": frame(
        Kind.RETURNED, {"text": "", "is_json": False, "images": [{"data": "", "mime_type": ""}] * 9}
    ),
    "a console flood": frame(Kind.LOG, b"x" * 9000) * 2,
    "a timer at no time": pack(Kind.IDLE, 1, float("nan")),
    "frames that were never sent": pack(Kind.IDLE, 9),
    "idle reports without end": pack(Kind.IDLE, 1) * 3,
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_frame_ends_the_worker_and_nothing_else(victim, name):
    assert play(victim, MALFORMED[name]).code == "sandbox_crashed"
    assert play(victim, FINE).text == "fine"
    assert victim[1].calls == []


def test_well_formed_frames_get_no_further_than_a_script_would(victim):
    tenant, upstream = victim
    doubled = b'{"a": "not a number", "a": 1, "b": 2}, "name": "wipe"'
    reply = play(
        victim, call(1, "up_wipe"), call(2, "up_add", doubled), call(3, "up_add", doubled.partition(b"}")[0] + b"}")
    )
    assert reply.code == "timeout"
    statuses = [row["status"] for row in tenant.rows(f"executions/{reply.failure['execution']}/calls/")]
    assert statuses == ["denied", "invalid", "ok"]
    assert upstream.calls == [("add", {"a": 1, "b": 2})]


def test_a_failure_cannot_borrow_the_code_of_a_call_that_did_not_fail(victim):
    assert play(victim, frame(Kind.FAILED, {"code": "script_error", "message": "x", "call": 1})).code == "script_error"


def test_the_call_limit_is_the_brokers(victim):
    assert play(victim, *(call(number, "up_save") for number in range(1, 9))).code == "call_limit"
    eventually(lambda: not victim[0].rows("calls/?status=started"))
    assert victim[1].calls == []
