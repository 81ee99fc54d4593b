"""Writes a value as compact JSON within a budget of characters, dropping by structure and saying what it dropped.

A value is what `json.loads` gives, except that a number is the bytes of its own text.
"""

import json
import re
from typing import Any

_MIN_SHARE = 48  # room for any note, with its brackets
_NOTE_ROOM = 32
_USEFUL_SHARE = 200  # below this, fewer parts shown whole say more than many stumps
_TUPLE_ITEMS = 8  # an array this short is read as a record, whose last item matters as much as its first
_SURROGATE = re.compile("[\ud800-\udfff]")
_LITERALS = {None: "null", True: "true", False: "false"}
_dump = json.JSONEncoder(ensure_ascii=False).encode


def cut(value: Any, max_chars: int) -> tuple[str, bool]:
    """Returns the JSON text, and whether it is the whole value. Takes time linear in the value's size."""
    cutter = _Cutter(max_chars)
    text = cutter.write(value, max_chars)
    if len(text) > max_chars:  # not even a note fits
        text = '"…"' if max_chars >= 3 else "0"
    return text, cutter.size(value) <= max_chars


class _Cutter:
    def __init__(self, max_chars: int) -> None:
        self._max_chars = max_chars
        self._sizes: dict[int, int] = {}

    def size(self, value: Any) -> int:
        """The length of the value's text. Measuring stops once that is known to be more than `max_chars`."""
        if isinstance(value, str):
            return len(_quote(value[: self._max_chars]))
        if not isinstance(value, list | dict):
            return len(_scalar(value))
        if id(value) not in self._sizes:
            size = 1
            for part in value:
                size += self.size(part) + 1
                if isinstance(value, dict):
                    size += self.size(value[part]) + 1
                if size > self._max_chars:
                    break
            self._sizes[id(value)] = max(size, 2)
        return self._sizes[id(value)]

    def write(self, value: Any, budget: int) -> str:
        """Keeps to the budget if the value fits in it, or if it is at least _MIN_SHARE."""
        if isinstance(value, str):
            return _quote(value) if self.size(value) <= budget else _cut_string(value, budget)
        if isinstance(value, list):
            return "[" + ",".join(self._items(value, budget)) + "]"
        if isinstance(value, dict):
            return "{" + ",".join(self._fields(value, budget)) + "}"
        text = _scalar(value)
        return text if len(text) <= budget else f'"… a number of {len(text)} digits"'

    def _items(self, items: list[Any], budget: int) -> list[str]:
        shares: list[int] | None = None
        if self.size(items) <= budget:
            shares = [budget] * len(items)
        elif len(items) <= _TUPLE_ITEMS:
            shares = _share_out([self.size(item) for item in items], budget - len(items) - 1)
        if shares is not None:
            return list(map(self.write, items, shares))

        room = budget - _NOTE_ROOM
        texts: list[str] = []
        for item in items:
            if self.size(item) >= room and (room < _USEFUL_SHARE or (texts and room < budget / 2)):
                break
            texts.append(self.write(item, room - 1))
            room -= len(texts[-1]) + 1
        if len(texts) < len(items):
            texts.append(f'"… {len(items) - len(texts)} more items"')
        return texts

    def _fields(self, fields: dict[str, Any], budget: int) -> list[str]:
        labels = {key: self.size(key) + 2 for key in fields}  # with a colon and a comma
        sizes = {key: self.size(value) for key, value in fields.items()}
        keys = list(fields)
        shares = _share_out(list(sizes.values()), budget - 1 - sum(labels.values()))
        if shares is None:
            keys, shares = _choose_fields(labels, sizes, budget - _NOTE_ROOM)
        texts = []
        for key, share in zip(keys, shares, strict=True):
            texts.append(f"{_quote(key)}:{self.write(fields[key], share)}")
        if len(keys) < len(fields):
            texts.append(f'"…":"{len(fields) - len(keys)} more fields"')
        return texts


def _share_out(sizes: list[int], room: int) -> list[int] | None:
    """Gives small parts all they need and large ones equal shares, or returns None if those would be of no use."""
    if sum(sizes) <= room or not sizes:
        return sizes
    for index, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - index)
        if size > share:
            break
        room -= size
    is_alone = index == len(sizes) - 1
    return [min(size, share) for size in sizes] if share >= (_MIN_SHARE if is_alone else _USEFUL_SHARE) else None


def _choose_fields(labels: dict[str, int], sizes: dict[str, int], room: int) -> tuple[list[str], list[int]]:
    """Of too many fields, keeps the smallest, which tend to be totals and cursors, and then the first."""
    shares: dict[str, int] = {}
    reserve = room * 3 // 4
    for key in sorted(sizes, key=sizes.__getitem__):
        if sizes[key] > _MIN_SHARE or room - labels[key] - sizes[key] < reserve:
            break
        shares[key] = sizes[key]
        room -= labels[key] + sizes[key]
    largest_share = max(room // 4, _USEFUL_SHARE)
    for key, size in sizes.items():
        share = min(size, largest_share)
        if key not in shares and labels[key] + share <= room:
            shares[key] = share
            room -= labels[key] + share
    keys = [key for key in sizes if key in shares]
    return keys, [shares[key] for key in keys]


def _cut_string(text: str, budget: int) -> str:
    room = max(0, budget - _NOTE_ROOM)
    kept = text[:room]
    while kept and (size := len(_quote(kept))) > room:  # escapes take more than one character
        kept = kept[: len(kept) * room // size]
    return _quote(f"{kept}… {len(text) - len(kept)} more characters")


def _quote(text: str) -> str:
    quoted = _dump(text)
    return quoted if quoted.isascii() else _SURROGATE.sub(lambda lone: f"\\u{ord(lone[0]):04x}", quoted)


def _scalar(value: bytes | bool | None) -> str:
    return value.decode() if isinstance(value, bytes) else _LITERALS[value]
