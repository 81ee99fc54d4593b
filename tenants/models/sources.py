import zlib
from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models

from tenants.effects import Effect, resolve_effect
from tenants.encryption import DecryptionError, decrypt, encrypt
from tenants.models.tenant import TenantOwned
from tenants.sources.config import KINDS, SourceConfig, SourceSpec
from tenants.sources.credentials import Credentials, expand
from tenants.validation import between, shaped, validate_effects


class Source(TenantOwned):
    SETTINGS = ("name", "kind", "unannotated", "effects", "sync_interval_minutes")
    LOGGED = (*SETTINGS, "config", "encrypted_credentials", "enabled")

    name = models.CharField(
        max_length=40,
        validators=[
            RegexValidator(
                r"\A[A-Za-z0-9][A-Za-z0-9-]*\Z",
                "Use letters, digits and -. An underscore separates a source's name from its tools' names.",
            ),
            RegexValidator(r"\Aget\Z", "This name is reserved for get_schema.", inverse_match=True),
        ],
    )
    kind = models.CharField(max_length=10, choices=[(kind, kind) for kind in KINDS])
    config = models.JSONField(default=dict, blank=True, help_text="The settings of this kind of source.")
    encrypted_credentials = models.TextField(blank=True, editable=False)
    unannotated = models.CharField(
        max_length=12,
        choices=Effect.choices,
        default=Effect.DESTRUCTIVE,
        help_text="The effect of a tool that does not declare one.",
    )
    effects = models.JSONField(
        default=dict, blank=True, validators=[validate_effects], help_text="Overrides what tools declare."
    )
    enabled = models.BooleanField(default=True)
    sync_interval_minutes = models.PositiveIntegerField(
        default=60, validators=between(0, 100_000), help_text="How often its tools are read again. 0 means never."
    )
    sync_due_at = models.DateTimeField(null=True, editable=False, db_index=True)
    problem = models.TextField(blank=True, editable=False, help_text="Why its latest sync or call failed, if it did.")
    synced_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="source_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def touches_host(self) -> bool:
        """If so, only the operator may see or change its `config`."""
        return self.kind in KINDS and KINDS[self.kind].touches_host

    @property
    def oauth_account(self) -> str:
        """client, shared or member. Empty without OAuth."""
        return str(self.config.get("oauth", {}).get("account", ""))

    @property
    def awaits_account(self) -> bool:
        """Whether no call can work until someone signs in."""
        if self.oauth_account not in ("shared", "member"):
            return False
        return not self.accounts.filter(needs_sign_in=False).exclude(connected_at=None).exists()

    def credentials(self) -> Credentials:
        if not self.encrypted_credentials:
            return Credentials()
        credentials: Credentials = decrypt(self.encrypted_credentials, Credentials)
        return credentials

    def configure(self, config: dict[str, Any], given: Mapping[str, Any]) -> None:
        """Validate and set the kind's settings and the `given` fields of Credentials.

        Credentials and variables that are not given stay, unless the source now points somewhere else.
        """
        previous, previous_origin = Credentials(), None
        try:
            previous = self.credentials()
            previous_origin = self._parse(self.config, previous).origin
        except (DecryptionError, ValidationError):
            pass  # a new source, one of another kind, or a lost secret key: there is nothing to keep
        credentials = previous.updated(given)
        if not self._has_origin(config, credentials, previous_origin):
            credentials = Credentials().updated(given)
        credentials = credentials.trimmed_to(config, previous.variables)
        self._parse(config, credentials).check(config, credentials.filled_in())
        self.config = config
        if credentials != previous:  # encrypting again would look like a change
            self.encrypted_credentials = encrypt(credentials) if credentials != Credentials() else ""

    def _has_origin(self, config: dict[str, Any], credentials: Credentials, origin: str | None) -> bool:
        try:
            return self._parse(config, credentials).origin == origin
        except ValueError:
            return False

    def _parse(self, config: dict[str, Any], credentials: Credentials) -> SourceConfig:
        parsed: SourceConfig = shaped(expand(config, credentials.variables), KINDS[self.kind])
        return parsed

    def spec(self) -> SourceSpec:
        """Raises DecryptionError."""
        credentials = self.credentials()
        return SourceSpec(
            tenant_id=self.tenant_id,
            name=self.name,
            config=self._parse(self.config, credentials),
            credentials=credentials.filled_in(),
            egress_allow=(*settings.CODEMODE_EGRESS_ALLOW, *self.tenant.egress_allow),
        )

    def document(self) -> bytes | None:
        packed = SourceData.objects.filter(source=self.pk).values_list("document", flat=True).first()
        return zlib.decompress(packed) if packed else None

    def store_document(self, document: bytes | None) -> None:
        packed = zlib.compress(document) if document else b""
        SourceData.objects.update_or_create(tenant_id=self.tenant_id, source=self, defaults={"document": packed})

    def effect_of(self, name: str, declared: str, override: str) -> tuple[Effect, bool]:
        if override:
            return Effect(override), False
        return resolve_effect(name, declared, self.effects, self.unannotated)


class SourceData(TenantOwned):
    """A source's bulky parts, apart from the row that every page lists."""

    source = models.OneToOneField(Source, on_delete=models.CASCADE, primary_key=True, related_name="data")
    document = models.BinaryField(default=b"", help_text="The file that describes its tools, compressed.")
    definitions = models.TextField(blank=True, help_text="JSON: the types that its tools' schemas share.")

    def __str__(self) -> str:
        return str(self.source)


class Tool(TenantOwned):
    """What a source said of one tool at its last sync, and what an admin made of it."""

    SYNCED = ("own_name", "description", "input_schema", "output_schema", "declared_effect", "claimed_effect", "route")
    LOGGED = ("enabled", "effect_override")

    source = models.ForeignKey(Source, on_delete=models.CASCADE, related_name="tools")
    name = models.CharField(max_length=200, help_text="As scripts call it.")
    own_name = models.TextField(help_text="As its source knows it.")
    description = models.TextField(blank=True)
    # JSON text. A JSON column may reorder keys, and the order of parameters carries meaning for a reader.
    input_schema = models.TextField()
    output_schema = models.TextField(blank=True)
    route = models.TextField(blank=True, help_text="JSON: what the source's connector needs to call it.")
    observed_schema = models.TextField(blank=True, help_text="JSON: the shape of its results, if it declares none.")
    embedding = models.BinaryField(default=b"")
    embedding_key = models.CharField(max_length=64, blank=True, help_text="Identifies the model and the text embedded.")
    declared_effect = models.CharField(max_length=12, blank=True)
    claimed_effect = models.CharField(  # noqa: DJ001  (an empty claim is one too)
        max_length=12, null=True, help_text="A milder one that its source now declares, until an admin accepts it."
    )
    effect_override = models.CharField(max_length=12, blank=True, choices=Effect.choices, help_text="Set by an admin.")
    enabled = models.BooleanField(default=True)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="tool_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def effect(self) -> Effect:
        return self.source.effect_of(self.own_name, self.declared_effect, self.effect_override)[0]
