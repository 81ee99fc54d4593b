"""One execution's rows. Everything that enters the audit log passes its redactor here."""

import time
import uuid
from collections.abc import Iterable
from typing import Self

import msgspec

from sandbox.audit.payloads import keep
from sandbox.audit.rows import CallRow, ExecutionRow
from sandbox.audit.writer import AuditWriter
from sandbox.outcome import Failure
from sandbox.worker.protocol import MAX_NAME_CHARS, Returned
from tenants.callers import Caller
from tenants.redaction import Redactor

ENDED_FIRST = Failure("cancelled", "The execution ended first.")  # of a call that is dropped


class SavedTrail(msgspec.Struct):
    """A paused execution's. It holds secrets."""

    row: ExecutionRow
    secrets: dict[str, bool]
    paused_s: float
    paused_at: float


class Trail:
    def __init__(self, writer: AuditWriter, row: ExecutionRow, redactor: Redactor) -> None:
        self.row = row
        self.execution_id = str(uuid.UUID(row.id))
        self._writer = writer
        self._redactor = redactor
        self._paused_s: dict[str, float] = {}  # by row: waiting for a person is no part of a duration

    @classmethod
    def begin(cls, writer: AuditWriter, process: str, caller: Caller, script: str | None) -> Self:
        """`script` is None for a direct call."""
        row = ExecutionRow(
            tenant_id=caller.tenant_id,
            caller=caller.id,
            caller_name=caller.name,
            caller_role=caller.role,
            client=caller.client,
            kind="direct" if script is None else "script",
            process=process,
            policy=caller.policy,
        )
        trail = cls(writer, row, Redactor())
        row.script = trail._text(script or "", is_code=True)
        writer.record(row)
        return trail

    @classmethod
    def resume(cls, writer: AuditWriter, process: str, saved: SavedTrail, held: Iterable[CallRow]) -> Self:
        trail = cls(writer, msgspec.structs.replace(saved.row, process=process), Redactor(saved.secrets))
        pause_s = time.time() - saved.paused_at
        trail._paused_s = {saved.row.id: saved.paused_s + pause_s} | {row.id: pause_s for row in held}
        return trail

    def save(self, console: str) -> SavedTrail:
        self._note_texts(console)
        self.row.stop_clock(paused_s := self._paused_s.get(self.row.id, 0))
        self._writer.record(self.row)
        return SavedTrail(self.row, self._redactor.seen, paused_s, time.time())

    def open_call(self, tool: str) -> CallRow:
        execution = self.row
        execution.call_count += 1
        row = CallRow(
            tenant_id=execution.tenant_id,
            caller=execution.caller,
            caller_name=execution.caller_name,
            execution_id=execution.id,
            seq=execution.call_count,
            tool=tool[:MAX_NAME_CHARS].replace("\0", "\ufffd"),
        )
        self._writer.record(row)
        return row

    def note_arguments(self, row: CallRow, arguments: bytes) -> None:
        row.arguments, row.arguments_size, row.arguments_sha256 = keep(arguments, self._redactor, from_script=True)
        self._writer.record(row)

    def hold_call(self, row: CallRow) -> None:
        row.status = "pending"
        self._writer.record(row)

    def release_call(self, row: CallRow) -> None:
        row.status = "started"
        self._writer.record(row)

    async def commit_before_sending(self, row: CallRow) -> bool:
        self._writer.record(row)
        return await self.commit(sync=True)

    async def commit(self, *, sync: bool = False) -> bool:
        """Whether the log has all of this execution so far."""
        return await self._writer.commit(sync=sync) and self.row.id not in self._writer.incomplete

    def close_call(self, row: CallRow, status: str, outcome: bytes | Failure) -> None:
        row.status = status
        self._close(row, outcome)

    def close(self, outcome: Returned | Failure, console: str) -> None:
        row = self.row
        self._note_texts(console)
        if isinstance(outcome, Failure):
            row.status, row.error_line = "failed", outcome.line
            self._close(row, outcome)
        else:
            row.status = "succeeded"
            self._close(row, outcome.text.encode() if outcome.is_json else msgspec.json.encode(outcome.text))

    def _note_texts(self, console: str) -> None:
        row = self.row
        row.console = self._text(console)
        row.script = self._text(row.script, is_code=True)  # its calls may have shown which of its strings are secrets

    def _close(self, row: CallRow | ExecutionRow, outcome: bytes | Failure) -> None:
        if isinstance(outcome, Failure):
            row.error_code, row.error_message = outcome.code, self._text(outcome.message)
        else:
            row.result, row.result_size, row.result_sha256 = keep(outcome, self._redactor)
        row.stop_clock(self._paused_s.get(row.id, 0))
        self._writer.tallies.add(row)
        self._writer.record(row)

    def _text(self, text: str, *, is_code: bool = False) -> str:
        return self._redactor.text(text, is_code=is_code).replace("\0", "\ufffd")  # PostgreSQL stores no NUL
