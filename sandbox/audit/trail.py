"""One execution's rows. Everything that enters the audit log passes its redactor here."""

import uuid

import msgspec

from sandbox.audit.payloads import keep
from sandbox.audit.rows import CallRow, ExecutionRow
from sandbox.audit.writer import AuditWriter
from sandbox.outcome import Failure
from sandbox.worker.protocol import MAX_NAME_CHARS, Returned
from tenants.callers import Caller
from tenants.redaction import Redactor


class Trail:
    def __init__(self, writer: AuditWriter, process: str, caller: Caller, script: str | None) -> None:
        """`script` is None for a direct call."""
        self._writer = writer
        self._redactor = Redactor()
        self._row = ExecutionRow(
            tenant_id=caller.tenant_id,
            caller=caller.id,
            caller_name=caller.name,
            kind="direct" if script is None else "script",
            process=process,
            policy=caller.policy,
            script=self._text(script or "", is_code=True),
        )
        writer.record(self._row)

    @property
    def execution_id(self) -> str:
        return str(uuid.UUID(self._row.id))

    def open_call(self, tool: str) -> CallRow:
        execution = self._row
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

    async def commit_before_sending(self, row: CallRow) -> None:
        self._writer.record(row)
        await self._writer.commit(sync=True)

    def close_call(self, row: CallRow, status: str, outcome: bytes | Failure) -> None:
        row.status = status
        self._close(row, outcome)

    def close(self, outcome: Returned | Failure, console: str) -> None:
        row = self._row
        row.console = self._text(console)
        row.script = self._text(row.script, is_code=True)  # its calls may have shown which of its strings are secrets
        if isinstance(outcome, Failure):
            row.status, row.error_line = "failed", outcome.line
            self._close(row, outcome)
        else:
            row.status = "succeeded"
            self._close(row, outcome.text.encode() if outcome.is_json else msgspec.json.encode(outcome.text))

    def _close(self, row: CallRow | ExecutionRow, outcome: bytes | Failure) -> None:
        if isinstance(outcome, Failure):
            row.error_code, row.error_message = outcome.code, self._text(outcome.message)
        else:
            row.result, row.result_size, row.result_sha256 = keep(outcome, self._redactor)
        row.stop_clock()
        self._writer.tallies.add(row)
        self._writer.record(row)

    def _text(self, text: str, *, is_code: bool = False) -> str:
        return self._redactor.text(text, is_code=is_code).replace("\0", "\ufffd")  # PostgreSQL stores no NUL
