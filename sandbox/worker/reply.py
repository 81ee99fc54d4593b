"""Turns a value into what the model reads: text of bounded length, images and hints."""

import binascii
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from sandbox.worker.cutting import cut
from sandbox.worker.protocol import Image, Returned

MAX_IMAGES = 8
MAX_IMAGE_CHARS = 7 * 2**20  # of base64, for all images together: about 5 MB of data

_CUT_HINT = (
    "The result was cut to fit the reply; each “…” marks what was left out. To see the rest, "
    "narrow the request: filter, pick fields, aggregate or slice in a script, and return only what you need."
)
_IMAGE_TYPE = re.compile(r"image/[\w.+-]{1,40}", re.ASCII)
_SURROGATE = re.compile("[\ud800-\udfff]")
# Numbers stay as the bytes they were written in, so that none is rounded.
_load = partial(json.loads, parse_int=str.encode, parse_float=str.encode, parse_constant=str.encode)


def render(value_json: bytes, max_chars: int, hints: Sequence[str] = ()) -> Returned:
    """The text and the hints together keep within `max_chars`, or within one character if that is less.

    `value_json` must be valid JSON, nested no deeper than MAX_NESTING. Invalid UTF-8 in its strings is replaced.
    """
    if len(value_json) <= max_chars and b'"image"' not in value_json and not value_json.lstrip().startswith(b'"'):
        try:
            text = msgspec.json.format(value_json, indent=-1).decode(errors="replace")
            return Returned(text, is_json=True, hints=_fitting(hints, max_chars - len(text)))
        except (msgspec.DecodeError, UnicodeDecodeError):
            pass  # msgspec refuses lone surrogates, which JSON allows

    gallery = _Gallery()
    value = _load(value_json.decode(errors="replace"), object_hook=gallery.lift if b'"image"' in value_json else None)
    hints = [*gallery.hints(), *hints]
    text, is_whole = _write(value, max_chars)
    if not is_whole:
        hints = _fitting([_CUT_HINT, *hints], max_chars // 2)
        text, _ = _write(value, max_chars - sum(map(len, hints)))
    return Returned(text, not isinstance(value, str), gallery.images, _fitting(hints, max_chars - len(text)))


def _fitting(hints: Sequence[str], room: int) -> list[str]:
    """A hint gives way to the value, so that a value which fits is never cut."""
    kept = []
    for hint in hints:
        if len(hint) <= room:
            kept.append(hint)
            room -= len(hint)
    return kept


def _write(value: Any, max_chars: int) -> tuple[str, bool]:
    max_chars = max(max_chars, 1)
    if not isinstance(value, str):
        return cut(value, max_chars)
    if len(value) > max_chars and value.startswith(("{", "[")):  # scripts often return JSON.stringify(result)
        with suppress(ValueError, RecursionError, MemoryError):
            return cut(_load(value), max_chars)
    return _cut_text(value, max_chars)


def _cut_text(text: str, max_chars: int) -> tuple[str, bool]:
    is_whole = len(text) <= max_chars
    if not is_whole:
        kept = max(0, max_chars - len(f"… {len(text)} more characters"))
        text = f"{text[:kept]}… {len(text) - kept} more characters"[:max_chars]
    return _SURROGATE.sub("\ufffd", text), is_whole


class _Gallery:
    """Collects MCP image blocks."""

    def __init__(self) -> None:
        self.images: list[Image] = []
        self._chars = 0
        self._left_out = 0

    def lift(self, block: dict[str, Any]) -> dict[str, Any]:
        if block.get("type") != "image":
            return block
        data, mime_type = block.get("data"), block.get("mimeType")
        if not (isinstance(data, str) and isinstance(mime_type, str)):
            return block
        if not (_IMAGE_TYPE.fullmatch(mime_type) and _is_base64(data)):
            return block
        if len(self.images) == MAX_IMAGES or self._chars + len(data) > MAX_IMAGE_CHARS:
            self._left_out += 1
            return block | {"data": "[image left out]"}
        self._chars += len(data)
        self.images.append(Image(data, mime_type))
        return block | {"data": f"[image {len(self.images)}, attached]"}

    def hints(self) -> list[str]:
        if not self._left_out:
            return []
        return [f"Images left out: {self._left_out}. A reply holds at most {MAX_IMAGES}, of about 5 MB in all."]


def _is_base64(data: str) -> bool:
    try:
        return bool(binascii.a2b_base64(data, strict_mode=True))
    except ValueError:
        return False
