from django.conf import settings
from django.db import models

from tenants.models.sources import Source
from tenants.models.tenant import TenantOwned


class SourceAccount(TenantOwned):
    """An identity at a source's OAuth provider: a person's own, or without a user the source's."""

    source = models.ForeignKey(Source, on_delete=models.CASCADE, related_name="accounts")
    # Not a member, since an operator is in every tenant without being one.
    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, null=True)
    binding = models.CharField(max_length=64, help_text="A digest of the settings under which its tokens may be used.")
    connected_at = models.DateTimeField(null=True, help_text="Empty until a sign-in has been finished.")
    connected_by = models.CharField(max_length=150, blank=True)
    needs_sign_in = models.BooleanField(default=False, help_text="Its provider no longer gives it tokens that work.")

    class Meta:
        verbose_name = "connection"
        constraints = [
            models.UniqueConstraint(fields=["source", "user"], name="account_user"),
            models.UniqueConstraint(fields=["source"], condition=models.Q(user=None), name="account_of_source"),
        ]

    def __str__(self) -> str:
        return f"{self.source} ({self.user.get_username() if self.user else 'shared'})"


class OAuthRecord(TenantOwned):
    """What the MCP SDK keeps for an account: its tokens, its registration, or a sign-in under way."""

    account = models.ForeignKey(SourceAccount, on_delete=models.CASCADE, related_name="records", db_index=False)
    kind = models.CharField(max_length=40)
    key = models.CharField(max_length=128)
    encrypted_value = models.TextField()
    expires_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "kind"], name="oauth_record_kind")]

    def __str__(self) -> str:
        return self.key
