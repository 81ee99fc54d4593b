"""Audit rows as the hot path builds them: the columns of `models`, without the cost of a model instance."""

import os
import random
import time
import uuid
from datetime import datetime

import msgspec


class _Ids:
    """UUIDs of version 7, as hex. Within a process they strictly rise, so their order is the order of events."""

    def __init__(self) -> None:
        self._last = 0
        self._random = random.Random()  # an id is no secret
        os.register_at_fork(after_in_child=self._random.seed)

    def new(self) -> str:
        self._last = max(self._last + 1, (time.time_ns() << 12) // 1_000_000)  # in 4096ths of a millisecond
        milliseconds, fraction = divmod(self._last, 4096)
        return f"{milliseconds:012x}7{fraction:03x}8{self._random.getrandbits(60):015x}"


new_id = _Ids().new


def first_id_at(moment: datetime) -> uuid.UUID:
    """Lets a span of time be looked up as a span of ids, which the indexes hold."""
    return uuid.UUID(int=max(0, int(moment.timestamp() * 1000)) << 80)


class Row(msgspec.Struct, kw_only=True):
    id: str = msgspec.field(default_factory=new_id)
    started_at: float = msgspec.field(default_factory=time.time)
    tenant_id: int
    caller: str
    caller_name: str
    duration_ms: float | None = None
    error_code: str = ""
    error_message: str = ""
    result: str = ""
    result_size: int = 0
    result_sha256: str = ""

    def stop_clock(self, paused_s: float) -> None:
        self.duration_ms = round(max(0.0, time.time() - self.started_at - paused_s) * 1000, 3)


class ExecutionRow(Row, kw_only=True):
    status: str = "running"
    kind: str
    process: str
    policy: str
    caller_role: str
    client: str = ""
    script: str = ""
    console: str = ""
    error_line: int | None = None
    call_count: int = 0


class CallRow(Row, kw_only=True):
    status: str = "started"
    execution_id: str
    seq: int
    tool: str
    effect: str = ""
    rule: str = ""
    verdict: str = ""
    arguments: str = ""
    arguments_size: int = 0
    arguments_sha256: str = ""
