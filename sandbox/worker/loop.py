"""A worker's life: one script after another, each in a runtime that was built before the script arrived."""

import os
from typing import NoReturn

import msgspec

from sandbox.worker.engine import Engine
from sandbox.worker.memory import Footprint
from sandbox.worker.protocol import MAX_PAYLOAD_BYTES, TO_WORKER, Frame, FrameReader, Kind, Run
from sandbox.worker.session import Session

_READ_BYTES = 256 * 2**10
_WARM_UP_SCRIPT = """
async function main(): Promise<unknown> {
  try { console.log(await callTool("tool", { a: [1] })); } finally {}
  return new Date();
}"""


def process_memory_bytes(memory_limit_bytes: int) -> int:
    """What a worker may allocate: the engine's heap and malloc's waste on it, and Python's copies of one payload.

    Python holds a payload as bytes a few times over, and as text of up to four bytes a character.
    """
    return memory_limit_bytes * 5 // 4 + 10 * MAX_PAYLOAD_BYTES


def serve(fd: int, engine: Engine, memory_limit_bytes: int) -> None:
    """Returns when the server closes the socket."""
    link = _SocketLink(fd)
    footprint = Footprint()
    reader = FrameReader(TO_WORKER)
    session = Session(engine, memory_limit_bytes, link, footprint)
    while data := os.read(fd, _READ_BYTES):
        for frame in reader.feed(data):
            session.receive(frame)
            if session.is_over:
                del session, frame
                footprint.end_run()
                session = Session(engine, memory_limit_bytes, link, footprint)
        session.rest()


def warm_up(engine: Engine) -> None:
    """Runs a script in the fork server, so that workers inherit all that Python sets up on first use."""
    run = msgspec.json.encode(Run(_WARM_UP_SCRIPT, "0" * 32, 1000))
    for _ in range(20):  # enough for the interpreter to specialise its bytecode, which writes to shared pages
        session = Session(engine, 32 * 2**20, _NoLink(), Footprint())
        session.receive(Frame(Kind.RUN, 0, 1, run))
        session.rest()
        session.receive(Frame(Kind.RESULT, 1, 2, b"{}"))


class _SocketLink:
    def __init__(self, fd: int) -> None:
        self._fd = fd

    def send(self, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent:
            unsent = unsent[os.write(self._fd, unsent) :]

    def retire(self) -> NoReturn:
        # Exiting first would break the pipe under a server that has yet to read our last frame.
        try:
            while os.read(self._fd, 256):
                pass
        finally:
            os._exit(0)


class _NoLink:
    def send(self, data: bytes) -> None:
        pass

    def retire(self) -> NoReturn:
        raise MemoryError("the warm-up script ran out of memory")
