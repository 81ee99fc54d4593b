"""Reads a document's bytes as JSON data, whichever way they were written."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
import yaml

from tenants.sources.base import MAX_DOCUMENT_BYTES

MAX_DEPTH = 200
NODE_BYTES = 32  # what a node counts for beside its text, when aliases repeat it

Progress = Callable[[int, int], None]  # the lines read, and their total

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


class DocumentError(Exception):
    """What is wrong with a document, or with one of its operations."""


def parse(data: bytes, progress: Progress = lambda done, total: None) -> Any:
    text = data.decode(json.detect_encoding(data), errors="replace")
    if not text.strip():
        raise DocumentError("it is empty")
    if text.lstrip().startswith(("//", "/*")):  # YAML would read on, and find no document in it
        raise DocumentError("it starts with a comment, which JSON does not allow")
    if text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):  # YAML can start like that too
            return msgspec.json.decode(checked_json(text.encode()))
    text = _CONTROLS.sub(" ", text)  # they stray into descriptions, and the parser refuses them
    try:
        return _YamlReader(text, progress).read()
    except yaml.YAMLError as error:
        untabbed = re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].replace("\t", "  "), text)
        if untabbed != text:
            with suppress(yaml.YAMLError):
                return _YamlReader(untabbed, progress).read()
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise DocumentError(f"it is neither JSON nor YAML ({getattr(error, 'problem', 'unreadable')}{place})") from None


def checked_json(data: bytes) -> bytes:
    """The same bytes if they are JSON, and mended ones if they nearly are. Raises ValueError or RecursionError."""
    try:
        return bytes(msgspec.json.decode(data, type=msgspec.Raw))
    except msgspec.DecodeError:
        # NaN, raw line breaks in strings and halves of emoji are all common.
        value = json.loads(data, strict=False, parse_constant=lambda _: None)
        return json.dumps(value, ensure_ascii=False, allow_nan=False).encode(errors="replace")


class _YamlReader:
    """PyYAML's own loader follows YAML 1.1, where `on`, `no` and dates are not text, and puts no bound on aliases."""

    def __init__(self, text: str, progress: Progress) -> None:
        self._progress, self._lines = progress, text.count("\n") + 1
        self._events: Iterator[Any] = yaml.parse(text, Loader=yaml.CBaseLoader)
        self._anchors: dict[str, tuple[Any, int]] = {}  # with the size of each, its own aliases written out
        self._size = 0
        self._repeated = 0

    def read(self) -> Any:
        first = next((event for event in self._events if isinstance(event, yaml.NodeEvent)), None)
        try:
            return first and self._node(first, 0)
        finally:
            self._progress(self._lines, self._lines)

    def _node(self, event: Any, depth: int, *, is_key: bool = False) -> Any:
        if depth > MAX_DEPTH:
            raise DocumentError(f"it nests deeper than {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor))
        began = self._size
        self._size += NODE_BYTES
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            is_text = is_key or event.style or event.tag in ("!", "tag:yaml.org,2002:str")
            value = event.value if is_text else _plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - began
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._children():
            if depth <= 3:  # each path and each shared type
                self._progress(event.start_mark.line, self._lines)
            key, value = str(self._node(event, depth, is_key=True)), self._node(next(self._events), depth)
            merged = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(item, dict) for item in merged):
                mapping |= {name: item[name] for item in reversed(merged) for name in item if name not in mapping}
            else:
                mapping[key] = value
        return mapping

    def _alias(self, name: str) -> Any:
        if name not in self._anchors:
            raise DocumentError(f"its alias *{name} is undefined, or holds itself")
        value, size = self._anchors[name]
        self._size += size
        self._repeated += size
        if self._repeated > MAX_DOCUMENT_BYTES:
            raise DocumentError(f"its aliases expand to over {MAX_DOCUMENT_BYTES >> 20} MiB")
        return value


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) and math.isfinite(float(text)) else text
