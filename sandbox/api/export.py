"""Streams history of any length in constant memory, as JSON Lines or CSV."""

import csv
import io
import re
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

import msgspec
from django.http import StreamingHttpResponse

from sandbox.api.records import RecordSerializer
from tenants.api.errors import describe
from tenants.api.pages import Batch
from tenants.callers import Caller
from tenants.database import in_thread
from tenants.scoping import tenant_scope

MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv"}
BATCH_ROWS = 1000
BATCH_CHARS = 2 * 2**20

_FORMULA = re.compile(r"[\t\r\n]|[\s\0]*[=+\-@\uff1d\uff0b\uff0d\uff20]")  # with the full-width forms of the signs
_THREADS = ThreadPoolExecutor(1, thread_name_prefix="export")  # exports take turns, and hold up nothing else


def export(
    caller: Caller, read_batch: Callable[[Any, int, int], Batch], serializer: RecordSerializer[Any], file_format: str
) -> StreamingHttpResponse:
    """`read_batch` runs newest first, so rows that arrive meanwhile cannot prolong the export."""
    encode = _as_csv if file_format == "csv" else msgspec.json.Encoder().encode_lines

    def read(after: Any) -> tuple[bytes, Any]:
        with tenant_scope(caller.tenant_id):
            batch, rest = read_batch(after, BATCH_ROWS, BATCH_CHARS)
        return encode(map(serializer.to_representation, batch)), rest

    # Django would read a synchronous iterator to its end before it sent a byte.
    async def chunks() -> AsyncIterator[bytes]:
        if file_format == "csv":
            yield _as_csv([{name: name for name in serializer.Meta.fields}])
        after = None
        while True:
            try:
                chunk, after = await in_thread(read, _THREADS)(after)
            except Exception as failure:  # the status has been sent, so only a last line can tell of it
                chunk, after = msgspec.json.encode({"error": describe(failure)[1]}), None
            yield chunk
            if after is None:
                return

    model: Any = serializer.Meta.model
    name = f"{caller.tenant}-{model._meta.verbose_name_plural}.{file_format}"
    return StreamingHttpResponse(
        chunks(),
        content_type=f"{MEDIA_TYPES[file_format]}; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )


def _as_csv(records: Iterable[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, record.values()) for record in records)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, (msgspec.Raw, dict)):
        value = msgspec.json.encode(value).decode()
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return msgspec.to_builtins(value) if isinstance(value, datetime) else value
