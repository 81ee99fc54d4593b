from collections.abc import Mapping
from typing import Any

import msgspec
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models

from tenants.effects import Effect, resolve_effect
from tenants.encryption import DecryptionError, decrypt, encrypt
from tenants.models.tenant import TenantOwned
from tenants.sources.config import KINDS, Credentials, SourceConfig, SourceSpec, expand
from tenants.validation import shaped, validate_effects


class Source(TenantOwned):
    SETTINGS = ("name", "kind", "unannotated", "effects")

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
    synced_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="source_name")]

    def __str__(self) -> str:
        return self.name

    def credentials(self) -> Credentials:
        if not self.encrypted_credentials:
            return Credentials()
        return msgspec.convert(decrypt(self.encrypted_credentials), Credentials)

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
        credentials = credentials.trimmed_to(config)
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

    def effect_of(self, name: str, declared: str) -> tuple[Effect, bool]:
        return resolve_effect(name, declared, self.effects, self.unannotated)


class Tool(TenantOwned):
    """What a source said of one tool at its last sync, and what an admin made of it."""

    SYNCED = ("own_name", "description", "input_schema", "output_schema", "declared_effect")

    source = models.ForeignKey(Source, on_delete=models.CASCADE, related_name="tools")
    name = models.CharField(max_length=200, help_text="As scripts call it.")
    own_name = models.TextField(help_text="As its source knows it.")
    description = models.TextField(blank=True)
    # JSON text. A JSON column may reorder keys, and the order of parameters carries meaning for a reader.
    input_schema = models.TextField()
    output_schema = models.TextField(blank=True)
    declared_effect = models.CharField(max_length=12, blank=True)
    enabled = models.BooleanField(default=True)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="tool_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def effect(self) -> Effect:
        return self.source.effect_of(self.own_name, self.declared_effect)[0]
