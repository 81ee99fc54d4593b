"""Gets a group past the rows that the database will never take, such as text outside its encoding."""

import logging
import sqlite3
import uuid
from typing import Any

from django.db import DataError, IntegrityError

from sandbox.audit.rows import Row
from sandbox.audit.store import RowStore, Values

logger = logging.getLogger(__name__)

# Those that a row's values can cause. Commits to SQLite go past Django, and so past its errors.
REFUSALS = (DataError, IntegrityError, sqlite3.DataError, sqlite3.IntegrityError, UnicodeError)

_NO_OUTCOME = {"result": "", "console": "", "error_message": "The database refused this row, so texts were left out."}
_NO_TEXTS = _NO_OUTCOME | dict.fromkeys(("script", "arguments", "tool", "rule", "caller_name", "client"), "")


def commit_around_refusals(store: RowStore, values: Values, sync: bool) -> set[str]:
    """The ids of the executions with a row that was stored only in part.

    A database that refuses a row even without its texts is at fault itself. That raises, and no row is given up.
    """
    return {execution for kind, rows in values.items() if rows for execution in _commit(store, kind, rows, sync)}


def _commit(store: RowStore, kind: type[Row], rows: list[tuple[Any, ...]], sync: bool) -> set[str]:
    try:
        store.commit({kind: rows}, sync)
        return set()
    except REFUSALS as error:
        if half := len(rows) // 2:
            return _commit(store, kind, rows[:half], sync) | _commit(store, kind, rows[half:], sync)
        cause = type(error).__name__  # its message may quote the row
    row = dict(zip(kind.__struct_fields__, rows[0], strict=True))
    try:  # first without the outcome alone, which must not be able to erase what was asked for
        store.commit({kind: [_replaced(row, _NO_OUTCOME)]}, sync)
    except REFUSALS:
        store.commit({kind: [_replaced(row, _NO_TEXTS)]}, sync)
    execution: str = row.get("execution_id", row["id"])
    logger.error("The database refused an audit row of execution %s (%s)", uuid.UUID(execution), cause)
    return {execution}


def _replaced(row: dict[str, Any], texts: dict[str, str]) -> tuple[Any, ...]:
    return tuple(texts.get(column, value) for column, value in row.items())
