"""Writes a request's body."""

import re
import secrets
from base64 import b64decode
from collections.abc import Iterator, Mapping
from mimetypes import guess_type
from typing import Any

import msgspec

from tenants.sources.base import CallError
from tenants.sources.openapi.route import Body, Field
from tenants.sources.openapi.styles import escaped, pairs, stem, text_of

_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(?:; ?[\w-]+=[\w.-]+)*", re.ASCII)


def encode_body(body: Body, arguments: Mapping[str, Any], credentials: Mapping[str, str]) -> tuple[str, bytes] | None:
    """The media type and the bytes, if there is a body to send. `credentials` are fields of a form."""
    value: Any
    if body.argument is None:
        value = {name: arguments[name] for name in body.fields if name in arguments}
        if not (value or credentials or body.is_sent_empty):
            return None
        if missing := [name for name in body.required_fields if name not in value]:
            raise CallError("invalid_arguments", f"The body also needs {', '.join(missing)}.")
    elif body.argument in arguments or credentials:
        value = arguments.get(body.argument, {})
    else:
        return None
    if body.kind == "json":
        return body.media_type, msgspec.json.encode(value)
    if body.kind == "raw":
        return body.media_type or _media_type(value, "application/octet-stream"), _content(str(body.argument), value)
    if not isinstance(value, dict):
        raise CallError("invalid_arguments", f"{body.argument}: A form must be an object.")
    fields = [(body.encoding.get(name) or Field(name), item) for name, item in value.items() if item is not None]
    _refuse_withheld(body, fields)
    fields += ((Field(name), secret) for name, secret in credentials.items())
    if body.kind == "form":
        written = (f"{escaped(name)}={text}" for field, item in fields for name, text in pairs(field, item, escaped))
        return body.media_type, "&".join(written).encode()
    boundary = secrets.token_hex(16)
    parts = (b"--%s\r\n%s\r\n" % (boundary.encode(), part) for field, item in fields for part in _parts(field, item))
    return f"multipart/form-data; boundary={boundary}", b"".join(parts) + f"--{boundary}--\r\n".encode()


def _refuse_withheld(body: Body, fields: list[tuple[Field, Any]]) -> None:
    """The keys of an open form, or of an exploded object, become names that could pose as a credential."""
    withheld = set(map(stem, body.withheld))
    for field, item in fields:
        for name in [field.name] if field.style == "file" else (name for name, _ in pairs(field, item, str)):
            if stem(name) in withheld:
                raise CallError("invalid_arguments", f"The body cannot set {name}.")


def _parts(field: Field, value: Any) -> Iterator[bytes]:
    items = value if isinstance(value, list) else [value]
    if field.style == "file":
        for item in items:
            filename = str((isinstance(item, dict) and item.get("filename")) or field.name)
            media_type = _media_type(item, field.media_type or guess_type(filename)[0] or "application/octet-stream")
            yield _part(field.name, _content(field.name, item), media_type, filename)
    elif field.style:
        media_type = field.media_type if field.style == "json" else ""
        yield from (_part(name, text.encode(), media_type) for name, text in pairs(field, value, str))
    else:
        for item in items:
            media_type = "application/json" if isinstance(item, dict | list) else field.media_type
            yield _part(field.name, text_of(item).encode(), media_type)


def _part(name: str, content: bytes, media_type: str, filename: str | None = None) -> bytes:
    head = f"Content-Disposition: form-data; name={_quoted(name)}"
    if filename is not None:
        head += f"; filename={_quoted(filename)}"
    if media_type:
        head += f"\r\nContent-Type: {media_type}"
    return f"{head}\r\n\r\n".encode() + content


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda match: escaped(match[0]), text) + '"'


def _media_type(file: Any, default: str) -> str:
    media_type = str((isinstance(file, dict) and file.get("mimeType")) or "")
    if media_type and not _MEDIA_TYPE.fullmatch(media_type):
        raise CallError("invalid_arguments", "mimeType: Give a media type, such as image/png.")
    return media_type or default


def _content(name: str, file: Any) -> bytes:
    if isinstance(file, str):
        return file.encode()
    try:
        return b64decode("".join(file["data"].split()), validate=True)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise CallError("invalid_arguments", f"{name}: Give text, or {{data}} with the bytes in base64.") from None
