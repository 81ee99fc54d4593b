"""Reads request bodies as plain JSON data, which the services validate."""

from collections.abc import Mapping
from typing import Any

import pydantic_core
from rest_framework.exceptions import ParseError, UnsupportedMediaType
from rest_framework.request import Request

from tenants.services.fields import at
from tenants.validation import shaped


def media_type(request: Request) -> str:
    return request.content_type.partition(";")[0].strip().lower()


def json_body(request: Request) -> dict[str, Any]:
    """Not `request.data`, which reads a body that comes in chunks as empty, and so would drop a change in silence."""
    if not request.body:
        return {}
    if (sent := media_type(request)) != "application/json":
        raise UnsupportedMediaType(sent, f"Send JSON with `Content-Type: application/json`, not {sent!r}.")
    return json_object(request.body, "The body")


def json_object(text: bytes | str, what: str) -> dict[str, Any]:
    try:
        values = pydantic_core.from_json(text, allow_inf_nan=False)  # it bounds nesting, unlike the other parsers
    except ValueError as error:
        raise ParseError(f"{what} is not valid JSON: {error}.") from None
    if not isinstance(values, dict):
        raise ParseError(f"{what} must be a JSON object.")
    return values


def typed(values: Mapping[str, Any], **shapes: Any) -> dict[str, Any]:
    """`values` with those that `shapes` names converted, for a service that takes more than JSON data."""
    converted = dict(values)
    for name in shapes.keys() & values.keys():
        with at(name):
            converted[name] = shaped(values[name], shapes[name])
    return converted


def without_nulls(values: Mapping[str, Any]) -> dict[str, Any]:
    """As keyword arguments, so that null gives the service's default."""
    return {name: value for name, value in values.items() if value is not None}
