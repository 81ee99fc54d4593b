"""What every view under /api/v1/tenants/<tenant>/ shares."""

from contextlib import ExitStack
from typing import Any, cast

import msgspec
from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponseBase
from rest_framework import pagination, serializers, viewsets
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from tenants.callers import KEY_REFUSED, Caller, bearer_secret
from tenants.identity import caller_for_key
from tenants.scoping import Row, tenant_scope


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Caller, None]:
        slug = (request.parser_context or {})["kwargs"].get("tenant")
        caller = caller_for_key(bearer_secret(request.headers.get("Authorization", "")), slug)
        if caller is None:
            raise AuthenticationFailed(KEY_REFUSED)
        return caller, None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class Pages(pagination.CursorPagination):
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 500

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any] | None:
        self.ordering = view.ordering
        try:
            page: list[Any] | None = super().paginate_queryset(queryset, request, view)
        except (ValidationError, ValueError):  # a position that the ordering's column cannot hold
            raise NotFound(self.invalid_cursor_message) from None
        self.base_url = settings.CODEMODE_PUBLIC_URL + request.get_full_path()  # right behind a proxy too
        return page

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.get_next_link()})


class TenantViewSet(viewsets.GenericViewSet[Row]):
    """Runs inside the scope of the key's tenant."""

    authentication_classes = [KeyAuthentication]
    pagination_class = Pages
    ordering = "-id"
    caller: Caller

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        with ExitStack() as self._scopes:
            return super().dispatch(request, *args, **kwargs)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.caller = cast(Caller, request.user)
        self._scopes.enter_context(tenant_scope(self.caller.tenant_id))


class JsonText(serializers.JSONField):
    """A column of JSON text, passed on unparsed: Python would choke on, or change, some valid numbers."""

    def to_representation(self, value: Any) -> Any:
        return msgspec.Raw(value) if value else None
