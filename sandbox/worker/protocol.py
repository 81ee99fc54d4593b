"""What the server, the fork server and a worker say to each other.

A worker is a function of the frames it receives, in order: it reads no clock and draws no randomness of its own.
The server trusts none of the frames that it gets back.
"""

import struct
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Literal, NamedTuple

import msgspec

MAX_PAYLOAD_BYTES = 16 * 2**20  # a call's arguments, a call's result, or a script's value
MAX_NESTING = 200
MAX_NAME_CHARS = 300
MAX_MESSAGE_CHARS = 2000
MAX_CONSOLE_CHARS = 8000


class Kind(IntEnum):
    """A frame's kind, which gives its `number`, `clock` and `body` their meaning."""

    # To the worker. `clock` is always the time, in milliseconds since 1970.
    RUN = 1  # body: Run. Frames left over from an earlier run never follow it.
    RESULT = 2  # number: the call; body: its result, as JSON
    FAILURE = 3  # number: the call; body: Failure
    TICK = 4  # the time that IDLE asked for has come
    RESUME = 5  # the time since the last frame was a pause, which timers do not count
    WAKE = 6  # between runs, with no clock: a RUN is likely to follow. It has no answer, and changes no run.

    # From the worker. Calls are numbered from 1 in the order in which the script makes them.
    CALL = 11  # number: the call; body: the tool's name as a JSON string, a newline, the arguments as JSON
    BAD_CALL = 12  # number: the call; body: BadCall. It is audited, counted and answered like any other.
    LOG = 13  # body: one console entry, as UTF-8; sent at once, so that it survives a timeout
    IDLE = 14  # nothing more can run. number: frames consumed, RUN included; clock: the next timer, or 0
    RETURNED = 15  # body: Returned. Ends the run; every call has been answered.
    FAILED = 16  # body: Failed. Ends the run.


class Run(msgspec.Struct):
    script: str
    seed: str  # 32 hex digits
    reply_chars: int  # for the whole reply: Returned.text, its hints, and the console output with its heading


class Failure(msgspec.Struct):
    code: str
    message: str


class BadCall(msgspec.Struct):
    """A call whose arguments cannot cross as JSON."""

    tool: str
    code: Literal["invalid_arguments", "too_large"]
    message: str


class Image(msgspec.Struct):
    data: str  # base64
    mime_type: str


class Returned(msgspec.Struct):
    text: str
    is_json: bool  # false when the script returned a string
    images: list[Image] = []
    hints: list[str] = []
    reusable: bool = True


class Failed(msgspec.Struct):
    code: Literal["syntax_error", "script_error", "memory_limit", "too_large"]
    message: str
    line: int | None = None
    call: int | None = None  # the call whose error went unhandled; the server knows that error's code
    reusable: bool = True  # false when the worker's process is no longer fit for another script


class Frame(NamedTuple):
    kind: int
    number: int
    clock: float
    body: bytes


class ProtocolError(Exception):
    """The other side sent something that no sound peer would."""


_HEADER = struct.Struct("<BIdI")


def pack(kind: Kind, number: int = 0, clock: float = 0, body: bytes = b"") -> bytes:
    return _HEADER.pack(kind, number, clock, len(body)) + body


class FrameReader:
    """Cuts a byte stream into frames, and refuses a frame by its header, before its body is buffered."""

    def __init__(self, max_body_bytes: Mapping[int, int]) -> None:
        self._max_body_bytes = max_body_bytes
        self._buffer = bytearray()

    @property
    def buffered_bytes(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> Iterator[Frame]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _HEADER.size:
            kind, number, clock, size = _HEADER.unpack_from(buffer)
            if size > self._max_body_bytes.get(kind, -1):
                raise ProtocolError(f"a frame of kind {kind} and {size} bytes")
            end = _HEADER.size + size
            if len(buffer) < end:
                return
            body = bytes(memoryview(buffer)[_HEADER.size : end])
            del buffer[:end]
            yield Frame(kind, number, clock, body)


_SMALL_BODY_BYTES = 64 * 2**10
TO_WORKER: Mapping[int, int] = {
    Kind.RUN: MAX_PAYLOAD_BYTES,
    Kind.RESULT: MAX_PAYLOAD_BYTES,
    Kind.FAILURE: MAX_PAYLOAD_BYTES,
    Kind.TICK: 0,
    Kind.RESUME: 0,
    Kind.WAKE: 0,
}
FROM_WORKER: Mapping[int, int] = {
    Kind.CALL: MAX_PAYLOAD_BYTES + _SMALL_BODY_BYTES,
    Kind.BAD_CALL: _SMALL_BODY_BYTES,
    Kind.LOG: _SMALL_BODY_BYTES,
    Kind.IDLE: 0,
    Kind.RETURNED: 2 * MAX_PAYLOAD_BYTES + _SMALL_BODY_BYTES,  # escaping JSON text as a string can double it
    Kind.FAILED: _SMALL_BODY_BYTES,
}


class Order(IntEnum):
    """A request to the fork server, packed as ORDER.

    The fork server first writes one line: empty if it can confine scripts, and otherwise the reason why not.
    """

    FORK = 1  # value: the memory limit in MiB. Carries the worker's socket; answered by PID, or by minus an errno.
    REAP = 2  # value: a killed worker's pid. Until then the pid stays reserved, so a signal cannot hit a stranger.


ORDER = struct.Struct("<BI")
PID = struct.Struct("<i")
