from dataclasses import asdict
from typing import Any

from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile
from django.db.models import Count, QuerySet
from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.parsers import JSONParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from tenants.api.base import TenantViewSet
from tenants.api.parsing import json_object, media_type
from tenants.callers import Power
from tenants.effects import Effect
from tenants.models import Source
from tenants.services import sources
from tenants.services.fields import refuse_unknown
from tenants.sync import ToolChanges


def _text(help_text: str, **options: Any) -> serializers.CharField:
    return serializers.CharField(required=False, help_text=help_text, **options)


def _texts(help_text: str = "") -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), required=False, help_text=help_text)


def _credentials(help_text: str) -> serializers.DictField:
    return serializers.DictField(child=serializers.CharField(), required=False, write_only=True, help_text=help_text)


class OAuthSerializer(serializers.Serializer[Any]):
    account = serializers.ChoiceField(["client", "shared", "member"], help_text="Whose account calls go through.")
    client_id = _text("Without it, Codemode registers itself with the provider.", allow_null=True)
    scopes = serializers.ListField(child=serializers.CharField(), required=False, allow_null=True)
    issuer = _text("The provider, whose endpoints are then discovered.", allow_null=True)
    authorization_url = _text("Where people sign in, if it is not discovered.", allow_null=True)
    token_url = _text("Where tokens come from, if it is not discovered.", allow_null=True)
    revocation_url = _text("Beside token_url: where a disconnected account's tokens are revoked.", allow_null=True)


class SourceSerializer(serializers.ModelSerializer[Source]):
    """Flat, as in a tenant file. Only an operator sees or sets the settings of a stdio or python source."""

    effects = serializers.DictField(
        child=serializers.ChoiceField(Effect.choices), required=False, help_text="Overrides what tools declare."
    )
    tool_count = serializers.IntegerField(read_only=True)
    has_credentials = serializers.BooleanField(source="encrypted_credentials", read_only=True)

    url = _text("mcp: the server's address.")
    spec = _text("openapi: the document's address, or the name of the uploaded one.")
    base_url = _text("openapi: where calls go, in place of what the document says.")
    server_variables = serializers.DictField(required=False, help_text="openapi: fills in the document's address.")
    include = _texts("openapi: patterns of the operations to take.")
    exclude = _texts("openapi: patterns of the operations to leave out.")
    oauth = OAuthSerializer(required=False, help_text="mcp, openapi: how it gets tokens. A change replaces all of it.")
    toolset = _text("python: an entry point's name, or module:attribute.")
    command = _texts("stdio: the program and its arguments.")
    cwd = _text("stdio: its working folder.")

    headers = _credentials("mcp, openapi: sent with every request.")
    auth = _credentials("openapi: by the name of a security scheme.")
    client_secret = _text("mcp, openapi: of oauth.client_id.", write_only=True)
    env = _credentials("stdio: the program's environment.")

    class Meta:
        model = Source
        fields = [
            *Source.SETTINGS,
            *["enabled", "problem", "synced_at", "tool_count", "has_credentials"],
            *["url", "spec", "base_url", "server_variables", "include", "exclude", "toolset", "command", "cwd"],
            *["oauth", "headers", "auth", "client_secret", "env"],
        ]
        read_only_fields = ["enabled"]

    def to_representation(self, source: Any) -> dict[str, Any]:
        caller = self.context["view"].caller
        return {
            **{name: getattr(source, name) for name in (*Source.SETTINGS, "enabled", "synced_at", "tool_count")},
            "problem": sources.problem_for(caller, source, source.problem),
            "has_credentials": bool(source.encrypted_credentials),
            **(source.config if sources.is_open_to(caller, source) else {}),
        }


class SourceUploadSerializer(serializers.Serializer[Any]):
    settings = _text("The source's settings, as a JSON object.")
    document = serializers.FileField(help_text="An OpenAPI or Swagger document. Its file name becomes `spec`.")


class SyncSerializer(serializers.Serializer[Any]):
    added = _texts()
    changed = _texts()
    removed = _texts()
    warnings = _texts()


class SavedSourceSerializer(SourceSerializer):
    sync = SyncSerializer(allow_null=True, help_text="What became of its tools. Null if its connection is as it was.")

    class Meta(SourceSerializer.Meta):
        fields = [*SourceSerializer.Meta.fields, "sync"]


class SourceTestSerializer(serializers.Serializer[Any]):
    tools = _texts("By the source's own names for them.")
    warnings = _texts()


def _bodies(*, partial: bool = False) -> dict[str, Any]:
    return {"application/json": SourceSerializer(partial=partial), "multipart/form-data": SourceUploadSerializer}


def _with_nulls_cleared(values: dict[str, Any]) -> dict[str, Any]:
    """Here null restores the default of credentials too, whereas in a tenant file it leaves them alone."""
    defaults: dict[str, Any] = {"headers": {}, "auth": {}, "env": {}, "client_secret": ""}
    return values | {name: default for name, default in defaults.items() if values.get(name, default) is None}


class SourceViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet[Source]):
    """Where tools come from. Credentials are never shown. For admins."""

    model = Source
    power = Power.ADMINISTER
    serializer_class = SourceSerializer
    parser_classes = [JSONParser, MultiPartParser]
    ordering = lookup_field = "name"

    def rows(self) -> QuerySet[Source]:
        return Source.objects.annotate(tool_count=Count("tools"))

    @extend_schema(request=_bodies(), responses={201: SavedSourceSerializer})
    def create(self, request: Request, **address: Any) -> Response:
        """Add a source and sync its tools. If it does not answer, nothing is saved."""
        return self._show_saved(*sources.save_source(self.caller, None, *self._settings_and_upload()), status=201)

    @extend_schema(request=_bodies(), responses=SavedSourceSerializer)
    def partial_update(self, request: Request, **address: Any) -> Response:
        """Change a source. A changed connection must answer. Pointing it at another origin clears its credentials."""
        return self._show_saved(*sources.save_source(self.caller, self.get_object(), *self._settings_and_upload()))

    def destroy(self, request: Request, **address: Any) -> Response:
        """Delete a source and its tools."""
        sources.delete_source(self.caller, self.get_object())
        return Response(status=204)

    @extend_schema(request=_bodies(partial=True), responses=SourceTestSerializer)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, name: str, **address: Any) -> Response:
        """Connect and list the tools, saving nothing. The body has changes to try, or all of a source not yet added."""
        values, upload = self._settings_and_upload()
        source = Source.objects.filter(name=name).first()
        if source is None and not values:
            raise Http404
        listing = sources.try_source(self.caller, source, {"name": name, **values}, upload)
        return Response({"tools": [tool.own_name for tool in listing.tools], "warnings": listing.warnings})

    @extend_schema(request=None, responses=SyncSerializer)
    @action(detail=True, methods=["post"])
    def sync(self, request: Request, **address: Any) -> Response:
        """Read its tools again, now. After a failure it keeps those that it had."""
        return Response(asdict(sources.sync_now(self.caller, self.get_object())))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def enable(self, request: Request, **address: Any) -> Response:
        """Let its tools run again."""
        sources.enable_source(self.caller, source := self.get_object(), True)
        return self.show(source)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def disable(self, request: Request, **address: Any) -> Response:
        """Hide and refuse all of its tools, within a second."""
        sources.enable_source(self.caller, source := self.get_object(), False)
        return self.show(source)

    def _settings_and_upload(self) -> tuple[dict[str, Any], bytes | None]:
        if media_type(self.request) != MultiPartParser.media_type:
            return _with_nulls_cleared(self.body()), None
        parts: Any = self.request.data
        refuse_unknown(parts, ("settings", "document"))
        settings, document = parts.get("settings", "{}"), parts.get("document")
        if not isinstance(document, UploadedFile):
            raise ValidationError("document: Send it as a file, in a request that has a Content-Length.")
        values = json_object(settings.read() if isinstance(settings, UploadedFile) else settings, "The part `settings`")
        return _with_nulls_cleared(values) | {"spec": document.name}, document.read()

    def _show_saved(self, source: Source, changes: ToolChanges | None, status: int = 200) -> Response:
        return self.show(self.rows().get(pk=source.pk), status, sync=None if changes is None else asdict(changes))
