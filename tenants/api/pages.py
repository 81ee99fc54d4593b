"""Pages by keyset: the last page of a million rows costs what the first does."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Any, NamedTuple

from django import forms
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from rest_framework.exceptions import NotFound
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from tenants.services.fields import at

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 500
MAX_PAGE_CHARS = 20 * 2**20  # room for 500 calls with whole payloads, but not for 500 of the longest scripts


class Batch(NamedTuple):
    rows: list[Any]
    rest: Any  # the position that the next batch follows, or None if there is no other


def read_batch(rows: QuerySet[Any, Any], ordering: str, after: Any, size: int, max_chars: int) -> Batch:
    """At most `size` rows, and fewer once they hold `max_chars` of text. `ordering` names a unique column."""
    column = ordering.removeprefix("-")
    if after is not None:
        rows = rows.filter(**{f"{column}__{'gt' if column == ordering else 'lt'}": after})
    batch: list[Any] = []
    chars = 0
    for row in rows.order_by(ordering)[: size + 1].iterator(chunk_size=50):
        if len(batch) == size or chars > max_chars:
            return Batch(batch, _columns(batch[-1])[column])
        batch.append(row)
        chars += sum([len(value) for value in _columns(row).values() if isinstance(value, str)])
    return Batch(batch, None)


def _columns(row: Any) -> dict[str, Any]:
    return row if isinstance(row, dict) else vars(row)


class Pages(BasePagination):
    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        with at("page_size"):
            size = forms.IntegerField(min_value=1, required=False).clean(request.query_params.get("page_size"))
        size = min(size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        try:
            after = urlsafe_b64decode(request.query_params.get("cursor", "")).decode() or None
            rows, rest = view.batch(queryset, after, size, MAX_PAGE_CHARS)
        except (ValidationError, ValueError):  # a position that the ordering's column cannot hold
            raise NotFound("This cursor is not valid. Take it from a page's `next`.") from None
        address = settings.CODEMODE_PUBLIC_URL + request.get_full_path()  # right behind a proxy too
        cursor = urlsafe_b64encode(str(rest).encode()).decode()
        self._next = None if rest is None else replace_query_param(address, "cursor", cursor)
        return list(rows)

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self._next})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        following = {"type": "string", "nullable": True, "description": "The address of the next page."}
        return {"type": "object", "required": ["results", "next"], "properties": {"results": schema, "next": following}}

    def get_schema_operation_parameters(self, view: Any) -> list[dict[str, Any]]:
        size = {"type": "integer", "minimum": 1, "maximum": MAX_PAGE_SIZE, "default": DEFAULT_PAGE_SIZE}
        return [
            {"name": "page_size", "in": "query", "schema": size},
            {"name": "cursor", "in": "query", "schema": {"type": "string"}, "description": "As `next` gives it."},
        ]
