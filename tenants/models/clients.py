"""What members have allowed MCP clients through OAuth. `codemode_platform.oauth` writes these rows."""

import secrets
from datetime import timedelta

from django.core import signing
from django.db import models

from tenants.models.access import Member
from tenants.models.tenant import TenantOwned


class ClientGrant(TenantOwned):
    """One consent. Every token descends from one, and ends with it."""

    MAX_NAME_CHARS = 100
    LOGGED = ("client_name", "client_id", "redirect_uri")

    member = models.ForeignKey(Member, on_delete=models.CASCADE)
    client_id = models.CharField(max_length=255)
    client_name = models.CharField(max_length=MAX_NAME_CHARS)
    redirect_uri = models.TextField()
    code_challenge = models.CharField(max_length=43)
    created_at = models.DateTimeField(auto_now_add=True)
    renewed_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(help_text="With its latest code or refresh token.")

    class Meta:
        indexes = [models.Index(fields=["tenant"], name="client_grant_tenant")]

    def __str__(self) -> str:
        return f"{self.client_name} for {self.member}"


class ClientToken(TenantOwned):
    """Stored hashed. A spent one stays until it expires, so that its reuse is noticed."""

    class Kind(models.TextChoices):
        CODE = "code"
        ACCESS = "access"
        REFRESH = "refresh"

    ACCESS_PREFIX = "cmo_"
    ACCESS_LIFE = timedelta(minutes=30)

    grant = models.ForeignKey(ClientGrant, on_delete=models.CASCADE)
    kind = models.CharField(max_length=7, choices=Kind.choices)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField(db_index=True)
    is_spent = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"{self.kind} token {self.pk}"

    @classmethod
    def new_access_secret(cls, slug: str) -> str:
        return _signer(slug).sign(cls.ACCESS_PREFIX + secrets.token_hex(24))

    @classmethod
    def is_worth_looking_up(cls, slug: str, secret: str) -> bool:
        """The signature lets nobody in. It keeps invented, old and other tenants' tokens away from the database."""
        try:
            _signer(slug).unsign(secret, max_age=cls.ACCESS_LIFE)
        except signing.BadSignature:
            return False
        return True


def _signer(slug: str) -> signing.TimestampSigner:
    return signing.TimestampSigner(sep=".", salt=f"access token of {slug}")
