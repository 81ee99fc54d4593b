"""Log entries, as JSON or for a terminal. Every library's entries pass here, so this is where secrets are blanked."""

import json
import logging
import re
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from tenants import tracing
from tenants.redaction import REDACTED, Redactor

MAX_TEXT_CHARS = 16_000
MAX_CAUSES = 5

_SECRETS = re.compile(
    r"(?<=/join/)[^\s/]+"  # an invitation
    r"|(?<=\S\?)[\w%.-]{1,64}=\S*"  # a query, which may hold an OAuth code or a link to go on to
    r"|\bcmo?_[\w:-]{16,}"  # our keys and tokens
    r"|\beyJ[\w.-]{16,}"  # a JSON Web Token
    r"|(?<![\w-])(?![\da-f]{8}-[\da-f-]{27}(?![\w-]))(?=[\w-]*\d)[\w-]{30,}"  # what looks random, UUIDs aside
)
_QUOTED = re.compile(r"""(?<!\w)b?(['"]).*\1""")
_QUOTES_ONLY_CODE = (AttributeError, ImportError, NameError)
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def without_secrets(text: str) -> str:
    if len(text) > MAX_TEXT_CHARS:
        text = f"{text[: MAX_TEXT_CHARS // 2]} … {text[-MAX_TEXT_CHARS // 2 :]}"
    return _SECRETS.sub(REDACTED, Redactor().text(text))


def on_one_line(text: str) -> str:
    """So that a stranger's text can neither forge an entry nor steer a terminal."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_entry(record))


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = _entry(record)
        del entry["pid"]
        time, level, logger, message = (entry.pop(name) for name in ("time", "level", "logger", "message"))
        trace = entry.pop("exception", [])
        head = " ".join([time, level, f"{logger}:", message, *(f"{name}={value}" for name, value in entry.items())])
        return "\n    ".join(map(on_one_line, [head, *trace]))


def _entry(record: logging.LogRecord) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname,
        "logger": record.name,
        "message": without_secrets(record.getMessage()),
        "pid": record.process,
    }
    if work := getattr(record, "work", None) or tracing.current.get():
        entry |= work.names()
        if work.span:
            entry["trace_id"] = f"{work.span.get_span_context().trace_id:032x}"
    entry |= {name: value for name, value in getattr(record, "fields", {}).items() if value is not None}
    if record.exc_info and record.exc_info[1]:
        entry["exception"] = list(_describe(record.exc_info[1], MAX_CAUSES))
    return entry


def _describe(error: BaseException, depth: int) -> Iterator[str]:
    """Libraries put the offending value in quotes or on a later line, so neither is kept."""
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    causes = error.exceptions[:MAX_CAUSES] if isinstance(error, BaseExceptionGroup) else [cause] if cause else []
    for earlier in causes if depth else []:
        yield from _describe(earlier, depth - 1)
    for frame in traceback.extract_tb(error.__traceback__, limit=-50):
        yield f"{frame.filename}:{frame.lineno} in {frame.name}"
    text = without_secrets(str(error).strip().partition("\n")[0])
    if not isinstance(error, _QUOTES_ONLY_CODE):
        text = _QUOTED.sub(REDACTED, text)
    yield f"{type(error).__name__}: {text}"
