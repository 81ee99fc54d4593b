"""What every view of the API shares."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, cast

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.utils.cache import add_never_cache_headers
from rest_framework import viewsets
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotFound
from rest_framework.parsers import BaseParser, JSONParser
from rest_framework.request import Request
from rest_framework.response import Response

from tenants.api.pages import Batch, Pages, read_batch
from tenants.api.parsing import json_body
from tenants.callers import KEY_REFUSED, Caller, Power, bearer_secret
from tenants.identity import caller_for_key
from tenants.scoping import Row, tenant_scope
from tenants.services.fields import refuse_unknown

OPERATOR_KEY_REFUSED = "Send an operator's key as `Authorization: Bearer <key>`. It must not be expired or revoked."


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Caller, None]:
        slug = (request.parser_context or {})["kwargs"].get("tenant")
        secret = bearer_secret(request.headers.get("Authorization", ""))
        if caller := caller_for_key(secret, slug):
            return caller, None
        if slug and caller_for_key(secret, None):  # only an operator may learn which tenants exist
            raise NotFound("There is no such tenant.")
        raise AuthenticationFailed(KEY_REFUSED if slug else OPERATOR_KEY_REFUSED)

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class TenantViewSet(viewsets.GenericViewSet[Row]):
    """Runs inside the scope of the tenant that the address names."""

    authentication_classes = [KeyAuthentication]
    parser_classes: Sequence[type[BaseParser]] = [JSONParser]
    pagination_class = Pages
    lookup_value_converter = "str"
    ordering = "-id"
    model: type[Row]
    power: Power  # what reading takes. A service decides what a change takes
    caller: Caller

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        with ExitStack() as self._scopes:
            response = super().dispatch(request, *args, **kwargs)
        add_never_cache_headers(response)
        return response

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.caller = cast(Caller, request.user)
        self.caller.require(self.power, "use this part of the API")
        self._scopes.enter_context(tenant_scope(self.caller.tenant_id))

    def rows(self) -> QuerySet[Row, Any]:
        """Those that the caller may read."""
        return self.model._default_manager.all()

    def get_queryset(self) -> QuerySet[Row]:
        is_for_schema = getattr(self, "swagger_fake_view", False)  # then there is no caller and no scope
        return self.model._base_manager.none() if is_for_schema else self.rows()

    def batch(self, rows: QuerySet[Row, Any], after: Any, size: int, max_chars: int) -> Batch:
        return read_batch(rows, self.ordering, after, size, max_chars)

    def body(self, known: Iterable[str] | None = None) -> dict[str, Any]:
        """The request's JSON object. Give `known` where no service looks for unknown fields."""
        values = json_body(self.request)
        if known is not None:
            refuse_unknown(values, known)
        # A body may repeat the name that the address gives.
        if self.detail and values.get(self.lookup_field) == self.kwargs[self.lookup_url_kwarg or self.lookup_field]:
            del values[self.lookup_field]
        return values

    def show(self, row: Any, status: int = 200, **more: Any) -> Response:
        return Response({**self.get_serializer(row).data, **more}, status)
