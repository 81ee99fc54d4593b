"""Turns a response into what `callTool` resolves to."""

from base64 import b64encode
from codecs import BOM_UTF8
from contextlib import suppress

import aiohttp
import msgspec

from tenants.sources.base import MAX_RESULT_BYTES, CallError
from tenants.sources.egress import GuardedClient, retry_after_s
from tenants.sources.http import Response
from tenants.sources.openapi.parsing import checked_json
from tenants.sources.openapi.route import essence, is_json, is_text

# Far more than an error keeps: credentials are removed before it is cut, and half of one would not be recognised.
MAX_ERROR_BYTES = 32 * 2**10


async def read_reply(client: GuardedClient, response: Response, *, may_write: bool) -> bytes:
    status, location = response.status, response.headers.get("Location", "")
    if status == 303 and may_write:  # it was done, and the outcome is there
        return msgspec.json.encode({"status": status, "location": location.encode(errors="replace").decode()})
    if status < 300 or status == 304:
        body = await client.read(response, MAX_RESULT_BYTES)
        return _value(body, essence(response.headers.get("Content-Type", "")), response.charset)
    is_redirect = status < 400
    detail = f"It redirects to {location}, which is not followed." if is_redirect else await _opening(response)
    raise CallError(
        "tool_error",
        f"HTTP {status} {response.reason or ''}".strip() + (f": {detail}" if detail else ""),
        in_doubt=may_write and (status >= 500 or status == 302),
        retry_after_s=retry_after_s(response),
    )


async def _opening(response: Response) -> str:
    body = b""
    with suppress(aiohttp.ClientError):  # the status alone says enough
        while len(body) < MAX_ERROR_BYTES and (chunk := await response.content.read(MAX_ERROR_BYTES)):
            body += chunk
    return _text(body, response.charset).strip()


def _value(body: bytes, media_type: str, charset: str | None) -> bytes:
    if not body:
        return b"null"
    if is_json(media_type) or not media_type:
        in_utf8 = body if (charset or "utf-8").lower() == "utf-8" else _text(body, charset).encode(errors="replace")
        with suppress(ValueError, RecursionError):
            return checked_json(in_utf8.removeprefix(BOM_UTF8).strip() or b"null")
    if is_json(media_type) or is_text(media_type) or (not media_type and _is_utf8(body)):
        return msgspec.json.encode(_text(body, charset))
    kind = "image" if media_type.startswith("image/") else "binary"
    return msgspec.json.encode(
        {"type": kind, "data": b64encode(body).decode(), "mimeType": media_type or "application/octet-stream"}
    )


def _text(body: bytes, charset: str | None) -> str:
    try:
        return body.decode(charset or "utf-8-sig", errors="replace")
    except (LookupError, ValueError):
        return body.decode(errors="replace")


def _is_utf8(body: bytes) -> bool:
    return body.decode(errors="ignore").encode() == body
