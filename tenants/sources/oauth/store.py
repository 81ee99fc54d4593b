"""The SDK's OAuthStore, encrypted in the database.

The SDK keeps a lock inside each value and takes it by `compare_and_set`. So that method's atomicity is what lets only
one process at a time spend a refresh token.
"""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone
from mcp.client.oauth import AuthorizationRequiredError, StoreKey

from tenants.database import in_thread
from tenants.encryption import decrypt, encrypt
from tenants.models import KeyCheck, OAuthRecord, SourceAccount
from tenants.scoping import tenant_scope


class AccountStore:
    """Holds the values of one account, and can reach no other's."""

    def __init__(self, tenant_id: int, account_id: int) -> None:
        self._tenant_id = tenant_id
        self._account_id = account_id

    async def get(self, key: StoreKey, /) -> str | None:
        with tenant_scope(self._tenant_id):
            return await in_thread(self._read)(key)

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        with tenant_scope(self._tenant_id):
            return await in_thread(self._swap)(key, expected, value, ttl)

    def _read(self, key: StoreKey) -> str | None:
        records = OAuthRecord.objects.filter(account=self._account_id, key=str(key))
        record = records.exclude(expires_at__lte=timezone.now()).first()
        return decrypt(record.encrypted_value, str) if record else None

    def _swap(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        with transaction.atomic():
            KeyCheck.require_match()
            # The account is locked rather than the record, which may not exist yet.
            if not SourceAccount.objects.select_for_update().filter(pk=self._account_id).first():
                raise AuthorizationRequiredError("The account was disconnected")
            if self._read(key) != expected:
                return False
            # One value of each kind, so that a new sign-in replaces an abandoned one and nothing piles up.
            OAuthRecord.objects.filter(account=self._account_id, kind=key.kind).delete()
            if value is not None:
                OAuthRecord.objects.create(
                    tenant_id=self._tenant_id,
                    account_id=self._account_id,
                    kind=key.kind,
                    key=str(key),
                    encrypted_value=encrypt(value),
                    expires_at=None if ttl is None else timezone.now() + timedelta(seconds=ttl),
                )
            return True
