"""How an execution ended, and how that is told to a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from sandbox.audit.rows import CallRow
from sandbox.worker.protocol import Returned

MAX_LISTED_WRITES_CHARS = 16_000
MAX_ARGUMENTS_CHARS = 300


class Failure(msgspec.Struct, frozen=True, omit_defaults=True):
    code: str
    message: str
    line: int | None = None


@dataclass(frozen=True)
class Outcome:
    execution: str | None  # None when the request was turned away before anything began
    ending: Returned | Failure
    console: str = ""
    writes: Sequence[CallRow] = ()
    attachments: Sequence[dict[str, Any]] = ()  # MCP content blocks

    @property
    def failed(self) -> bool:
        return isinstance(self.ending, Failure)

    def texts(self) -> list[str]:
        """The value or the error, then the console output and hints."""
        console = [f"Console:\n{self.console}"] if self.console else []
        if isinstance(self.ending, Returned):
            return [self.ending.text, *console, *self.ending.hints]
        report = {"error": self.ending, "execution": self.execution, **_list_writes(self.writes)}
        hints = [_RETRY_HINT] if self.writes and self.ending.code != "approval_required" else []
        return [msgspec.json.encode(report).decode(), *console, *hints]


_RETRY_HINT = (
    "`calls` lists the writes that were sent. Do not repeat those that are ok. "
    "One that is unknown may have taken effect: check before you repeat it."
)


def _list_writes(writes: Sequence[CallRow]) -> dict[str, Any]:
    """Arguments are left out first when room is short, and then the earliest calls that succeeded."""
    entries = [_entry(row) for row in writes]
    if len(msgspec.json.encode(entries)) <= MAX_LISTED_WRITES_CHARS:
        return {"calls": entries}
    listed, room = [], MAX_LISTED_WRITES_CHARS
    for entry in sorted(entries, key=lambda entry: (entry["status"] == "ok", -entry["seq"])):
        entry.pop("arguments", None)
        if (room := room - len(msgspec.json.encode(entry)) - 1) < 0:
            break
        listed.append(entry)
    omitted = {"calls_omitted": len(entries) - len(listed)} if len(listed) < len(entries) else {}
    return {"calls": sorted(listed, key=lambda entry: entry["seq"]), **omitted}


def _entry(row: CallRow) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "seq": row.seq,
        "tool": row.tool,
        "status": "unknown" if row.status == "started" else row.status,
    }
    if len(row.arguments) <= MAX_ARGUMENTS_CHARS:
        entry["arguments"] = msgspec.Raw(row.arguments)
    return entry
