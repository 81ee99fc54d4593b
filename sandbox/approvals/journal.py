"""All that a paused execution needs to go on, in any process.

A worker is a function of the frames that it receives. Those hold the results, the order in which they settled, the
time and the seed, so sending them again brings a new worker to where the old one stood.
"""

import hashlib

import msgspec

from sandbox.audit.rows import CallRow
from sandbox.audit.trail import SavedTrail
from sandbox.broker import Held
from sandbox.outcome import Failure

MAX_RECORDED_BYTES = 32 * 2**20


class Recording(msgspec.Struct):
    frames: list[bytes] = []
    size: int = 0
    calls: list[bytes] = []  # a digest of each one's tool and arguments, in order
    failures: dict[int, Failure] = {}
    used_s: float = 0  # of the script's time
    reply_chars: int = 0

    @property
    def is_whole(self) -> bool:
        return self.size <= MAX_RECORDED_BYTES

    def add(self, frame: bytes) -> None:
        self.size += len(frame)
        if self.is_whole:
            self.frames.append(frame)
        else:
            self.frames.clear()


def call_digest(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()


class Pause(msgspec.Struct):
    """How a run ends when only held calls are left."""

    recording: Recording | None  # None for a direct call


class Journal(msgspec.Struct):
    recording: Recording | None
    trail: SavedTrail
    held: list[Held]
    writes: list[CallRow]
    console: list[str]
    chosen_policy: str | None
