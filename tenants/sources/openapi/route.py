"""All that a call needs to know of its operation. It is stored with the tool, so it holds no secret."""

from typing import Literal

import msgspec

Location = Literal["path", "query", "header", "cookie", "body"]
BodyKind = Literal["json", "form", "multipart", "raw"]


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a parameter, or one field of a form, is written."""

    name: str
    location: Location = "body"
    style: str = ""  # one of OpenAPI's, or "json" or "file". Without one, a form holds objects as JSON.
    explode: bool = True
    allow_reserved: bool = False
    media_type: str = ""  # of a multipart field


class Body(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: BodyKind
    media_type: str  # empty if the document leaves it to the file
    argument: str | None = None  # the one that holds the whole body, unless each of `fields` is an argument
    fields: list[str] = []
    required_fields: list[str] = []
    is_sent_empty: bool = False
    withheld: list[str] = []  # fields of a form that no argument may set
    encoding: dict[str, Field] = {}


class Slot(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where one of the source's `auth` values goes."""

    key: str
    location: Location
    name: str
    prefix: str = ""  # such as Bearer


class Route(msgspec.Struct, frozen=True, omit_defaults=True):
    method: str
    path: str
    server: str = ""  # empty if the source has a base_url
    parameters: dict[str, Field] = {}  # by argument
    body: Body | None = None
    accept: str = ""
    security: list[list[Slot]] = []  # alternatives
    filled: list[Slot] = []  # parameters that `auth` names


def essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


def is_text(media_type: str) -> bool:
    kind = essence(media_type)
    return kind.startswith("text/") or kind.endswith(("xml", "yaml", "ndjson", "jsonl", "javascript", "urlencoded"))
