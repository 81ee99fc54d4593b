"""A direct call's audio and resources, which reach the client as the blocks that its tool sent."""

from typing import Any

import msgspec

from sandbox.worker.reply import MAX_IMAGE_CHARS
from tenants.catalog.view import MAX_REPLY_CHARS


class _Block(msgspec.Struct, tag_field="type", rename="camel", omit_defaults=True):
    pass


class _Audio(_Block, tag="audio"):
    data: bytes
    mime_type: str


class _Contents(msgspec.Struct, rename="camel", omit_defaults=True):
    uri: str
    mime_type: str | None = None
    text: str | None = None
    blob: bytes | None = None


class _Resource(_Block, tag="resource"):
    resource: _Contents


def lift_attachments(result: bytes) -> tuple[bytes, list[dict[str, Any]]]:
    """The result with a note in place of each, and the blocks. Those that are too large stay, to be cut as text is."""
    if len(result) > MAX_IMAGE_CHARS or not (b'"audio"' in result or b'"resource"' in result):
        return result, []
    is_list = result.lstrip().startswith(b"[")
    parts = msgspec.json.decode(result, type=list[msgspec.Raw]) if is_list else [msgspec.Raw(result)]
    kept: list[msgspec.Raw | str] = []
    blocks: list[dict[str, Any]] = []
    text_room = MAX_REPLY_CHARS
    for part in parts:
        block = _block(part)
        text_room -= len(block.resource.text or "") if isinstance(block, _Resource) else 0
        if block and text_room >= 0:
            blocks.append(msgspec.to_builtins(block))
            kept.append(f"[{blocks[-1]['type']}, attached]")
        else:
            kept.append(part)
    return msgspec.json.encode(kept if is_list else kept[0]), blocks


def _block(part: msgspec.Raw) -> _Audio | _Resource | None:
    try:
        block: _Audio | _Resource = msgspec.json.decode(part, type=_Audio | _Resource)
    except msgspec.DecodeError:
        return None
    if isinstance(block, _Resource) and (block.resource.text is None) == (block.resource.blob is None):
        return None
    # Other fields mean that this is the tool's own data, which only looks like a block.
    names = msgspec.json.decode(part, type=dict[str, msgspec.Raw]).keys() - {"annotations", "_meta"}
    return block if names == {"type", *block.__struct_encode_fields__} else None
