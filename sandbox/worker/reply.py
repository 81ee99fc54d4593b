"""Turns a value into what the model reads: text of bounded length, images and hints."""

import binascii
import json
import re
from typing import Any

import msgspec

from sandbox.worker.cutting import cut
from sandbox.worker.protocol import Image, Returned

MAX_IMAGES = 8
MAX_IMAGE_CHARS = 7 * 2**20  # of base64, for all images together: about 5 MB of data

_IMAGE_TYPE = re.compile(r"image/[\w.+-]{1,40}", re.ASCII)
_SURROGATE = re.compile("[\ud800-\udfff]")


def render(value_json: bytes, max_chars: int) -> Returned:
    """`value_json` must be valid JSON, nested no deeper than MAX_NESTING."""
    if len(value_json) <= max_chars and b'"image"' not in value_json and not value_json.lstrip().startswith(b'"'):
        try:
            return Returned(msgspec.json.format(value_json, indent=-1).decode(), is_json=True)
        except msgspec.DecodeError:
            pass  # msgspec refuses lone surrogates, which JSON allows

    gallery = _Gallery()
    # Numbers stay as the bytes they were written in, so that none is rounded.
    value = json.loads(
        value_json.decode(),
        parse_int=str.encode,
        parse_float=str.encode,
        object_hook=gallery.lift if b'"image"' in value_json else None,
    )
    if isinstance(value, str):
        text, is_whole = _cut_text(_SURROGATE.sub("\ufffd", value), max_chars)
    else:
        text, is_whole = cut(value, max_chars)
    hints = gallery.hints()
    if not is_whole:
        hints.append(
            f"The result was cut to {max_chars:,} characters; each “…” marks what was left out. To see the rest, "
            "narrow the request: filter, pick fields, aggregate or slice in a script, and return only what you need."
        )
    return Returned(text, not isinstance(value, str), gallery.images, hints)


def _cut_text(text: str, max_chars: int) -> tuple[str, bool]:
    if len(text) <= max_chars:
        return text, True
    kept = max(0, max_chars - len(f"… {len(text)} more characters"))
    return f"{text[:kept]}… {len(text) - kept} more characters"[:max_chars], False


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
