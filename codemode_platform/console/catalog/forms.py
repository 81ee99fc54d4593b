"""A form for each kind of source. They only parse: the service validates."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from codemode_platform.console.catalog.fields import CommandField, LinesField, PairsField, SecretsField
from tenants.effects import Effect
from tenants.encryption import DecryptionError
from tenants.models import Source
from tenants.sources.base import MAX_DOCUMENT_BYTES

BEARER = ("Authorization", "Bearer …")


def example(text: str) -> forms.TextInput:
    return forms.TextInput({"placeholder": text, "spellcheck": "false"})


def stored_credentials(source: Source) -> dict[str, list[str]]:
    """Their names alone, by field."""
    try:
        credentials = source.credentials()
    except DecryptionError:
        return {}
    names = {name: list(getattr(credentials, name)) for name in ("headers", "auth", "env")}
    names["client_secret"] = ["client secret"] if credentials.client_secret else []
    return {field: found for field, found in names.items() if found}


class SourceForm(forms.Form):
    """What every kind has, and all that an admin may change of a source that runs on the host."""

    ADVANCED = ("server_variables", "include", "exclude", "unannotated", "effects", "sync_interval_minutes")
    title = about = icon = ""
    do_not_call_in_templates = True  # they read those three from the class

    name = forms.CharField(
        widget=example("crm"),
        help_text="Starts the name of each of its tools, as in crm_find_contact. It cannot change.",
    )
    unannotated = forms.ChoiceField(
        label="Effect of a tool that declares none",
        choices=Effect.choices,
        initial=Effect.DESTRUCTIVE,
        required=False,
        help_text="Unless a policy allows destructive tools, it hides them.",
    )
    effects = PairsField(
        ("list_*", ""),
        Effect.values,
        label="Effects by name",
        help_text="Overrides what tools declare. Give a tool's own name, without the source's, or a pattern.",
    )
    sync_interval_minutes = forms.IntegerField(
        label="Minutes between syncs", initial=60, required=False, help_text="0 means never."
    )

    def __init__(self, source: Source | None, data: Any = None, files: Any = None) -> None:
        settings = {name: getattr(source, name) for name in Source.SETTINGS} | source.config if source else {}
        super().__init__(data, files, initial=settings)
        self.stored = stored_credentials(source) if source else {}
        if source:
            del self.fields["name"]
        for name in self.stored.keys() & self.fields.keys():
            is_pairs = isinstance(self.fields[name], SecretsField)
            self.fields[name].widget.attrs |= {"stored": self.stored[name]} if is_pairs else {"placeholder": "Stored"}

    def main_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in self.ADVANCED]

    def advanced_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.ADVANCED if name in self.fields]

    def values(self) -> dict[str, Any]:
        """Those that differ from the stored source. Raises ValidationError."""
        if not self.is_valid():
            raise ValidationError([f"{name}: {text}" for name, texts in self.errors.items() for text in texts])
        cleared: dict[str, Any] = {name: {} for name in self.stored if f"{name}-clear" in self.data}
        changed = {name: self.cleaned_data[name] for name in self.changed_data}
        return cleared | {name: None if value == "" else value for name, value in changed.items()}

    def upload(self) -> bytes | None:
        return None


class HttpSourceForm(SourceForm):
    """The setting `oauth` is spread over the fields that start with its name."""

    PARTS = ("client_id", "scopes", "issuer", "authorization_url", "token_url", "revocation_url")

    oauth = forms.ChoiceField(
        label="OAuth account",
        required=False,
        choices=[
            ("", "None"),
            ("member", "Each member's own"),
            ("shared", "One that an admin connects for everyone"),
            ("client", "Client credentials"),
        ],
        help_text="For people's accounts, most MCP servers need nothing more. An API needs a client and a provider.",
    )
    oauth_client_id = forms.CharField(
        label="Client ID", required=False, help_text="Once it is saved, the source's page shows its redirect URI."
    )
    client_secret = forms.CharField(
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="Stored encrypted, and never shown again.",
    )
    oauth_scopes = LinesField(label="Scopes", required=False, help_text="One a line.")
    oauth_issuer = forms.CharField(
        label="Issuer",
        required=False,
        widget=example("https://login.example"),
        help_text="If it publishes no metadata, give the addresses below instead.",
    )
    oauth_authorization_url = forms.CharField(label="Authorization URL", required=False)
    oauth_token_url = forms.CharField(label="Token URL", required=False)
    oauth_revocation_url = forms.CharField(label="Revocation URL", required=False)

    def __init__(self, source: Source | None, data: Any = None, files: Any = None) -> None:
        super().__init__(source, data, files)
        oauth = self.initial.get("oauth", {})
        parts = {f"oauth_{name}": oauth.get(name) for name in self.PARTS}
        self.initial = {**self.initial, **parts, "oauth": oauth.get("account")}
        self.order_fields([name for name in self.fields if name != "oauth"])

    def oauth_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name.startswith("oauth_") or field.name == "client_secret"]

    def main_fields(self) -> list[forms.BoundField]:
        return [field for field in super().main_fields() if field not in self.oauth_fields()]

    def values(self) -> dict[str, Any]:
        values = super().values()
        others = {name: value for name, value in values.items() if not name.startswith("oauth")}
        if others == values:
            return values
        parts = {name: value for name in self.PARTS if (value := self.cleaned_data[f"oauth_{name}"])}
        if account := self.cleaned_data["oauth"]:
            return others | {"oauth": {"account": account, **parts}}
        if not self.initial["oauth"]:
            raise ValidationError("oauth: Choose whose account it uses, or empty the OAuth client and provider.")
        return others | {"oauth": None}


class McpForm(HttpSourceForm):
    title, about, icon = "MCP server", "Streamable HTTP or SSE, by URL", "lan"

    url = forms.CharField(label="URL", widget=example("https://crm.example/mcp"))
    headers = SecretsField(BEARER, help_text="Sent with every request. Stored encrypted, and never shown again.")


class OpenApiForm(HttpSourceForm):
    title, about, icon = "OpenAPI", "A REST API, by URL or upload", "api"

    spec = forms.CharField(label="Document", required=False, widget=example("https://api.example/openapi.json"))
    document = forms.FileField(
        label="Or upload it",
        required=False,
        widget=forms.FileInput({"accept": ".json,.yaml,.yml", "data-max-bytes": MAX_DOCUMENT_BYTES}),
        help_text=f"OpenAPI 3 or Swagger 2, as JSON or YAML, up to {MAX_DOCUMENT_BYTES >> 20} MiB.",
    )
    base_url = forms.CharField(
        label="Base URL",
        required=False,
        widget=example("https://api.example/v1"),
        help_text="Where calls go. Needed with credentials; otherwise the document's own server is used.",
    )
    headers = SecretsField(BEARER, help_text="Sent with every call. Stored encrypted, and never shown again.")
    auth = SecretsField(
        ("api_key", "Secret"),
        label="Security schemes",
        help_text="By the scheme's name in the document. For Basic, give user:password.",
    )
    server_variables = PairsField(("region", "eu"), help_text="For the document's server, if there is no base URL.")
    include = LinesField(
        label="Only these operations",
        required=False,
        help_text="One pattern a line, for a name, a tag or METHOD /path. Empty means all.",
    )
    exclude = LinesField(label="Leave out these operations", required=False, help_text="One pattern a line.")

    def clean(self) -> None:
        if not self.cleaned_data.get("spec") and "document" not in self.files:
            self.add_error("spec", "Give the document's URL, or upload it.")

    def values(self) -> dict[str, Any]:
        values = super().values()
        document = values.pop("document", None)
        return values | {"spec": document.name} if document else values

    def upload(self) -> bytes | None:
        document = self.cleaned_data["document"]
        return document.read(MAX_DOCUMENT_BYTES + 1) if document else None


class PythonForm(SourceForm):
    title, about, icon = "Python", "A toolset inside the server", "code_blocks"

    toolset = forms.CharField(widget=example("demo_data"), help_text="An entry point's name, or module:attribute.")


class StdioForm(SourceForm):
    title, about, icon = "Command", "An MCP server on this host", "terminal"

    command = CommandField(
        widget=example("some-mcp-server --root /srv/files"),
        help_text="Runs as the server's own user, outside the sandbox. Quote an argument that holds a space.",
    )
    cwd = forms.CharField(label="Working folder", required=False)
    env = SecretsField(
        ("API_TOKEN", "Secret"), label="Environment", help_text="Stored encrypted, and never shown again."
    )


FORMS: dict[str, type[SourceForm]] = {"mcp": McpForm, "openapi": OpenApiForm, "python": PythonForm, "stdio": StdioForm}
