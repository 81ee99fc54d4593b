"""Plays the server's part of the protocol, against a real fork server and real workers."""

import json
import socket
import subprocess
import sys
from dataclasses import dataclass, field

import msgspec

from sandbox.worker.protocol import (
    FROM_WORKER,
    ORDER,
    PID,
    BadCall,
    Failed,
    Failure,
    FrameReader,
    Kind,
    Order,
    Returned,
    Run,
    pack,
)

START = 1_700_000_000_000.0
SEED = "0123456789abcdef" * 2
PATIENCE_SECONDS = 20
BOOT = """
import sys
sys.path[:] = sys.argv[3:]
%s
from sandbox.worker.forkserver import main
main(sys.argv[1], int(sys.argv[2]))
"""


class ForkServer:
    def __init__(self, engine, prelude=""):
        self.control, theirs = socket.socketpair()
        self.control.settimeout(PATIENCE_SECONDS)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", BOOT % prelude, engine, str(theirs.fileno()), *sys.path],
                env={},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        with self.control.makefile("rb", buffering=0) as lines:
            self.greeting = lines.readline().decode()

    def fork(self, memory_limit_mb=32):
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self.control, [ORDER.pack(Order.FORK, memory_limit_mb)], [theirs.fileno()])
        (pid,) = PID.unpack(self.control.recv(PID.size))
        return Worker(self, ours, pid)

    def reap(self, pid):
        self.control.sendall(ORDER.pack(Order.REAP, pid))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.control.close()
        self.process.wait(PATIENCE_SECONDS)


@dataclass
class Outcome:
    returned: Returned | None = None
    failed: Failed | None = None
    calls: list = field(default_factory=list)  # (name, arguments as JSON), or a BadCall
    logs: list = field(default_factory=list)
    clock: float = START

    @property
    def value(self):
        assert self.returned, self.failed
        return json.loads(self.returned.text) if self.returned.is_json else self.returned.text


def answer(call):
    """The tools: `fail` fails, `raw` gives its `json` argument unparsed, and any other echoes its arguments."""
    if isinstance(call, BadCall):
        return Failure(call.code, call.message)
    name, arguments = call
    if name == "fail":
        return Failure("tool_error", "quota exceeded")
    return json.loads(arguments)["json"].encode() if name == "raw" else arguments


class Worker:
    def __init__(self, server, connection, pid):
        self.server = server
        self.connection = connection
        self.pid = pid
        connection.settimeout(PATIENCE_SECONDS)
        self._frames = self._read_frames()

    def _read_frames(self):
        reader = FrameReader(FROM_WORKER)
        while data := self.connection.recv(2**18):
            yield from reader.feed(data)

    def receive(self):
        return next(self._frames)

    def send(self, *frames):
        self.connection.sendall(b"".join(frames))

    def start(self, script, seed=SEED, reply_chars=30_000):
        self.send(pack(Kind.RUN, 0, START, msgspec.json.encode(Run(script, seed, reply_chars))))

    def run(self, script, tools=answer, **options):
        """Answers one call whenever the worker is idle, oldest first, and skips ahead to timers."""
        self.start(script, **options)
        outcome, answered, sent = Outcome(), 0, 1
        while True:
            kind, number, clock, body = self.receive()
            match kind:
                case Kind.CALL:
                    name, _, arguments = body.partition(b"\n")
                    outcome.calls.append((json.loads(name), arguments))
                    assert number == len(outcome.calls)
                case Kind.BAD_CALL:
                    outcome.calls.append(msgspec.json.decode(body, type=BadCall))
                    assert number == len(outcome.calls)
                case Kind.LOG:
                    outcome.logs.append(body.decode())
                case Kind.IDLE if answered < len(outcome.calls):
                    assert number == sent
                    result = tools(outcome.calls[answered])
                    answered, sent = answered + 1, sent + 1
                    if isinstance(result, Failure):
                        self.send(pack(Kind.FAILURE, answered, outcome.clock, msgspec.json.encode(result)))
                    else:
                        self.send(pack(Kind.RESULT, answered, outcome.clock, result))
                case Kind.IDLE:
                    assert number == sent
                    assert clock > outcome.clock, "idle with nothing to wait for"
                    outcome.clock, sent = clock, sent + 1
                    self.send(pack(Kind.TICK, 0, clock))
                case Kind.RETURNED:
                    assert answered == len(outcome.calls)
                    outcome.returned = msgspec.json.decode(body, type=Returned)
                    return outcome
                case Kind.FAILED:
                    outcome.failed = msgspec.json.decode(body, type=Failed)
                    assert answered == len(outcome.calls) or outcome.failed.code == "memory_limit"
                    return outcome

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()
        self.server.reap(self.pid)
