"""What the audit log keeps of a payload: its start, without secrets, and the size and hash of the whole."""

import hashlib
from typing import NamedTuple

import msgspec
import pydantic_core

from tenants.redaction import Redactor

MAX_KEPT_BYTES = 16 * 2**10


class Kept(NamedTuple):
    json: str
    size: int
    sha256: str  # empty if anything was redacted: a short secret could be guessed from the hash


def keep(payload: bytes, redactor: Redactor, *, from_script: bool = False) -> Kept:
    """`payload` must be valid JSON. One that is too long is kept as {"truncated": true, "preview": its start}."""
    is_whole = len(payload) <= MAX_KEPT_BYTES
    text = payload[:MAX_KEPT_BYTES].decode(errors="replace")
    is_redacted = False
    if not is_whole or redactor.has_work(text):
        redactor.learn(payload, from_script=from_script)
        try:
            value = pydantic_core.from_json(text, allow_partial="trailing-strings")
        except ValueError:
            value, is_whole = None, False  # nested too deeply to look for secrets in
        redacted = redactor.value(value, from_script=from_script) if is_whole or redactor.has_work(text) else value
        is_redacted = redacted != value
        if not is_whole:
            text = msgspec.json.encode({"truncated": True, "preview": redacted}).decode()
        elif is_redacted:
            text = msgspec.json.encode(redacted).decode()
    return Kept(text, len(payload), "" if is_redacted else hashlib.sha256(payload).hexdigest())
