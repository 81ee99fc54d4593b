"""Recognises secrets, so that they stay out of scripts, errors and the audit log."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import msgspec
import stringzilla  # its search is some thirty times as fast as bytes.find

REDACTED = "[redacted]"
MIN_SECRET_CHARS = 6  # blanking every occurrence of a shorter string would corrupt ordinary data

_ANYWHERE = (
    r"passw(?:or)?d|passphrase|secret(?!ar)|credential|authorization(?!_url)|(?:api|private|access|signing)[-_ ]?key"
)
_AT_THE_END = r"token|cookies?|pwd|jwt|bearer|cv[cv]|card[-_ ]?number"
_SECRET_NAME = re.compile(rf"{_ANYWHERE}|(?:{_AT_THE_END})$", re.IGNORECASE)
# Every match of the patterns here holds one of these, which are far quicker to look for.
_STEMS = (
    "pass",
    "secret",
    "credential",
    "authorization",
    "key",
    "token",
    "cookie",
    "pwd",
    "jwt",
    "bearer",
    "cv",
    "card",
)

_NAME = rf"(?:(?:{_ANYWHERE})[\w-]{{0,40}}|{_AT_THE_END})"
_QUOTED_VALUE = re.compile(
    rf"""(?P<lead>{_NAME}\\?["']?[ \t]{{0,8}}[:=][ \t]{{0,8}}(?P<quote>\\?["'`]))"""
    r"(?P<secret>(?:(?!(?P=quote))(?:\\.|[^\\\n]))+)",
    re.IGNORECASE,
)
_BARE_VALUE = re.compile(
    rf"(?P<lead>{_NAME}=|\bBearer (?=\S{{16}})|\b[a-z]{{2,16}}://[^\s:/@]{{1,64}}:(?=[^\s/@]{{1,200}}@))"
    r"""(?P<secret>[^\s"'`&;,@\\=][^\s"'`&;,@\\]*)""",
    re.IGNORECASE,
)

_TO_LOWER = bytes(range(256)).lower()
_STRING_FIELD = re.compile(rb'([\w -]{1,80})"\s{0,8}:\s{0,8}("(?:[^"\\]|\\.){1,4096}")')

_CREDENTIAL_NAME = re.compile(r"auth|key|sig|pass|session|\bpat\b|_pat$", re.IGNORECASE)
_TOKEN_IN_VALUE = re.compile(r"(?:^\w+ +|\w=)([^\s;=]+=*)")
_RANDOM_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=~-]{20,}")


def may_hold_secrets(text: str) -> bool:
    lowered = text.lower()
    return any(map(lowered.__contains__, _STEMS)) or ("://" in text and "@" in text)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def is_credential(name: str, value: str) -> bool:
    """Whether a header or variable is a secret, rather than a region, version or path that results may well repeat."""
    return is_secret_name(name) or bool(_CREDENTIAL_NAME.search(name) or _RANDOM_VALUE.fullmatch(value))


def without_random_parts(url: str) -> str:
    """Some hosts put a key in the path."""
    return "/".join(REDACTED if _RANDOM_VALUE.fullmatch(part.partition("?")[0]) else part for part in url.split("/"))


class Redactor:
    """Blanks secret-looking fields. It remembers their values, and blanks those wherever they turn up again.

    What a script itself labelled as secret is not blanked elsewhere in its arguments, or it could hide a write from
    the log by first passing the same text as a `token`.
    """

    MAX_REMEMBERED = 64

    def __init__(self, seen: dict[str, bool] | None = None) -> None:
        self.seen = seen or {}  # whether each came from a tool

    def has_work(self, text: str) -> bool:
        return bool(self.seen) or may_hold_secrets(text)

    def learn(self, json: bytes, *, from_script: bool) -> None:
        """Remember the secret-looking fields of a payload of any size, without decoding it."""
        lowered = stringzilla.translate(json, _TO_LOWER)
        for stem in _STEMS:
            position, looks = stringzilla.find(lowered, stem), 0
            while position >= 0 and (looks := looks + 1) <= self.MAX_REMEMBERED:
                field = _STRING_FIELD.match(json, lowered.rfind(b'"', max(0, position - 80), position) + 1)
                if field and is_secret_name(field[1].decode()):
                    with suppress(ValueError):  # the match began inside a string
                        self._remember(msgspec.json.decode(field[2]), from_script)
                position = stringzilla.find(lowered, stem, position + 1)

    def value(self, value: Any, *, from_script: bool) -> Any:
        if isinstance(value, dict):
            return {
                name: REDACTED
                if is_secret_name(name) and not isinstance(item, bool | None)
                else self.value(item, from_script=from_script)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self.value(item, from_script=from_script) for item in value]
        return self.text(value, from_script=from_script) if isinstance(value, str) else value

    def text(self, text: str, *, is_code: bool = False, from_script: bool = False) -> str:
        """In code only quoted values are blanked: `token=next` assigns a variable."""
        if may_hold_secrets(text):
            text = _QUOTED_VALUE.sub(rf"\g<lead>{REDACTED}", text)
            if not is_code:
                text = _BARE_VALUE.sub(rf"\g<lead>{REDACTED}", text)
        for secret, came_from_tool in self.seen.items():
            if came_from_tool or not from_script:
                text = text.replace(secret, REDACTED)
        return text

    def _remember(self, secret: str, from_script: bool) -> None:
        if len(secret) >= MIN_SECRET_CHARS and len(self.seen) < self.MAX_REMEMBERED and secret not in REDACTED:
            self.seen.setdefault(secret, not from_script)


class CredentialFilter:
    """Removes a source's own credentials from whatever the source sends back."""

    def __init__(self, named_values: Mapping[str, str]) -> None:
        spellings = {
            spelling
            for name, value in named_values.items()
            if is_credential(name, value)
            for spelling in self._spellings(value)
            if len(spelling) >= MIN_SECRET_CHARS
        }
        self._spellings_longest_first = sorted((spelling.encode() for spelling in spellings), key=len, reverse=True)

    @staticmethod
    def _spellings(value: str) -> Iterable[str]:
        for secret in (value, *_TOKEN_IN_VALUE.findall(value)):  # "Bearer x" and "sid=x" also leak as "x"
            in_json = msgspec.json.encode(secret).decode()[1:-1]
            yield from (secret, in_json, in_json.replace("/", "\\/"), quote(secret, safe=""))

    def text(self, text: str) -> str:
        return self._replace(text.encode(errors="replace")).decode()

    def json(self, payload: bytes) -> bytes:
        if not any(map(payload.__contains__, self._spellings_longest_first)):
            return payload
        # Replacing in the JSON text could break a number or an escape.
        return msgspec.json.encode(self._value(msgspec.json.decode(payload)))

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(name): self._value(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def _replace(self, data: bytes) -> bytes:
        for spelling in self._spellings_longest_first:
            data = data.replace(spelling, REDACTED.encode())
        return data
