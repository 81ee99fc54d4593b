"""Serves the schema, and the page that browses it. Both are public: they tell nothing of any tenant."""

from functools import cache
from typing import Any

from drf_spectacular.views import SpectacularSwaggerSplitView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from codemode_platform.api.schema import Generator


@cache
def _schema() -> Any:
    return Generator().get_schema(public=True)  # type: ignore[no-untyped-call]


class SchemaView(APIView):
    permission_classes = []
    schema = None

    def get(self, request: Request) -> Response:
        return Response(_schema())


class DocsView(SpectacularSwaggerSplitView):
    """Its script comes by a request of its own, so that the page has none inline."""

    url_name = "api-schema"
