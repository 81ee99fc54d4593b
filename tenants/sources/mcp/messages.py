"""JSON-RPC messages and tool results, read no deeper than needed."""

import re
from typing import Any

import msgspec

from tenants.sources.base import MAX_RESULT_BYTES, CallError

# A result commonly travels twice in one message: as structured content, and escaped as text.
MAX_MESSAGE_BYTES = 3 * MAX_RESULT_BYTES
ABSENT = msgspec.Raw()
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602


class RpcError(msgspec.Struct):
    code: int
    message: str = ""
    data: Any = None


class Message(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    result: msgspec.Raw = ABSENT
    error: RpcError | None = None


class _Block(msgspec.Struct):
    type: str = ""
    text: msgspec.Raw = ABSENT


class _ToolResult(msgspec.Struct, rename="camel"):
    content: list[msgspec.Raw] | None = None
    structured_content: msgspec.Raw = ABSENT
    is_error: bool | None = False
    result_type: str | None = None


_decode_message = msgspec.json.Decoder(Message).decode
_decode_result = msgspec.json.Decoder(_ToolResult).decode
_decode_block = msgspec.json.Decoder(_Block).decode
_ESCAPE = re.compile(rb"(?i)\\(?:ud[89ab]..\\ud[c-f]..|(?P<lone>ud[89a-f]..)|.)")
_NOT_FINITE = re.compile(rb'(?P<string>"(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity')


def decode_message(data: bytes) -> Message:
    try:
        return _decode_message(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return _decode_message(_mended(data))


def _mended(data: bytes) -> bytes:
    """Servers in JavaScript leave half an emoji wherever they shorten a string, and those in Python write NaN."""
    data = _ESCAPE.sub(lambda escape: rb"\ufffd" if escape["lone"] else escape[0], as_utf8(data))
    return _NOT_FINITE.sub(lambda found: found["string"] or b"null", data)


def as_utf8(data: bytes | msgspec.Raw) -> bytes:
    return bytes(data).decode(errors="replace").encode()


def value_of(raw_result: msgspec.Raw) -> bytes:
    """What `callTool` resolves to, as JSON: the structured content, or else the blocks."""
    result = _decode_result(raw_result)
    structured = bytes(result.structured_content)
    if result.is_error:
        blocks = map(_decode_block, result.content or ())
        texts = (msgspec.json.decode(as_utf8(block.text)) for block in blocks if block.text)
        message = "\n".join(map(str, texts)) or structured.decode(errors="replace")
        raise CallError("tool_error", message or "The tool failed without saying why.")
    if result.result_type not in (None, "complete"):
        raise CallError("tool_error", f"The tool answered {result.result_type}, which a script cannot follow up.")
    if structured not in (b"", b"null"):
        return structured
    values = [_value_of_block(block) for block in result.content or ()]
    if len(values) > 1:
        return b"[" + b",".join(values) + b"]"
    return values[0] if values else b"null"


def _value_of_block(raw: msgspec.Raw) -> bytes:
    block = _decode_block(raw)
    if block.type != "text" or not block.text:
        return bytes(raw)
    try:
        text = msgspec.json.decode(block.text, type=str).strip()
        if text.startswith(("{", "[")):
            return bytes(msgspec.json.decode(text, type=msgspec.Raw))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        pass  # plain text that only starts like JSON
    return bytes(block.text)
