"""Keeps each active tenant's snapshot and connections in memory, so that the hot path reads no database."""

import asyncio
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from django.core.exceptions import PermissionDenied
from django.db import DatabaseError

from tenants.active import ActiveTenant
from tenants.callers import Caller
from tenants.catalog.view import CatalogView
from tenants.database import in_thread
from tenants.models import ClientToken, Key
from tenants.models.keys import LAST_USE_PRECISION
from tenants.resync import Resyncer
from tenants.revisions import Revisions, read_revisions
from tenants.scoping import every_tenant, tenant_scope
from tenants.snapshot import Snapshot
from tenants.sources.config import SourceSpec
from tenants.sources.connection import Connection
from tenants.tasks import spawn

POLL_INTERVAL_S = 0.2
MIN_POLL_GAP_S = 0.01  # unknown keys and names each ask for a poll, and a flood of them must not keep it running
MAX_AGE_S = 0.9  # no decision rests on an older reading, even when the database is down
FORGET_AFTER_S = 600
SWEEP_INTERVAL_S = 5


class VerifiedToken(NamedTuple):
    """It opens nothing once its grant has left the tenant's snapshot."""

    grant_id: int
    expires_at: float


class Registry:
    """Its methods raise DatabaseError rather than answer from a stale snapshot."""

    def __init__(self, *, keeps_sources_synced: bool) -> None:
        self._resyncer = Resyncer(self._open_connection) if keeps_sources_synced else None
        self._tenants: dict[str, ActiveTenant] = {}
        self._loads: dict[str, asyncio.Task[None]] = {}
        # By digest, oldest first, each with the time to forget it. Refusals are remembered too.
        self._tokens: OrderedDict[str, tuple[float, asyncio.Task[VerifiedToken | None]]] = OrderedDict()
        self._poll_thread = ThreadPoolExecutor(1, thread_name_prefix="revisions")
        self._polling = asyncio.Lock()
        self._polled_at = 0.0
        self._revisions = Revisions()  # of every tenant, at the last poll
        self._unconfirmed: set[str] = set()  # loaded or changed, and not yet seen by a poll to be up to date
        self._chores = spawn(self._poll_forever()), spawn(self._sweep_forever())

    @property
    def loaded_count(self) -> int:
        return len(self._tenants)

    async def tenant(self, slug: str) -> ActiveTenant | None:
        tenant, now = self._tenants.get(slug), time.monotonic()
        if tenant and now - max(tenant.checked_at, self._polled_at) > MAX_AGE_S:
            await self._poll()
        elif not tenant and not self._revisions.get(slug):
            await self._poll()
            if not self._revisions.get(slug):
                return None  # so invented names share one query
        if not tenant or tenant.is_stale:
            await asyncio.shield(self._reload(slug))
        if tenant := self._tenants.get(slug):
            tenant.used_at = now
        return tenant

    async def access(self, caller: Caller) -> tuple[ActiveTenant, CatalogView] | None:
        """What the caller may use at this moment, or None if its access has ended."""
        tenant = await self.tenant(caller.tenant)
        view = tenant.snapshot.view_for(caller) if tenant else None
        return (tenant, view) if tenant and view else None

    async def authenticate(self, slug: str, secret: str) -> Caller | None:
        """`secret` is a key, or an OAuth access token."""
        if secret.startswith(ClientToken.ACCESS_PREFIX):
            return await self._token_holder(slug, secret)
        digest = Key.digest_of(secret)
        tenant = await self.tenant(slug)
        if tenant and digest not in tenant.snapshot.key_holders:
            await self._poll()  # so that a new key works at once
            tenant = await self.tenant(slug)
        caller = tenant.snapshot.key_holders.get(digest) if tenant else None
        if tenant is None or caller is None or not _admits(tenant.snapshot, caller):
            return None
        if time.monotonic() > tenant.use_noted_until.get(digest, 0):
            tenant.use_noted_until[digest] = time.monotonic() + LAST_USE_PRECISION.total_seconds()
            spawn(in_thread(_note_use)(caller.tenant_id, digest))
        return caller

    async def _token_holder(self, slug: str, secret: str) -> Caller | None:
        digest = Key.digest_of(secret)
        if digest not in self._tokens:
            if not ClientToken.is_worth_looking_up(slug, secret):
                return None
            forget_at = time.monotonic() + ClientToken.ACCESS_LIFE.total_seconds()
            self._tokens[digest] = forget_at, spawn(self._verify(digest))
        token = await asyncio.shield(self._tokens[digest][1])
        if token is None or token.expires_at <= time.time():
            return None
        tenant = await self.tenant(slug)
        caller = tenant.snapshot.clients.get(token.grant_id) if tenant else None
        return caller if tenant and caller and _admits(tenant.snapshot, caller) else None

    async def _verify(self, digest: str) -> VerifiedToken | None:
        try:
            token = await in_thread(_read_token)(digest)
            await self._poll()  # so that a new grant works at once
        except Exception:
            self._tokens.pop(digest, None)  # a failure is no verdict
            raise
        return token

    def _forget_old_tokens(self) -> None:
        while self._tokens and next(iter(self._tokens.values()))[0] < time.monotonic():
            self._tokens.popitem(last=False)

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        if self._resyncer:
            await self._resyncer.close()
        await asyncio.gather(*(tenant.close() for tenant in self._tenants.values()))
        self._poll_thread.shutdown(wait=False)

    def _open_connection(self, spec: SourceSpec) -> Connection | None:
        tenants = (tenant for tenant in self._tenants.values() if tenant.snapshot.tenant_id == spec.tenant_id)
        return next((tenant.open_connection(spec) for tenant in tenants), None)

    def _reload(self, slug: str) -> asyncio.Task[None]:
        if slug not in self._loads:
            self._loads[slug] = spawn(self._load(slug))
        return self._loads[slug]

    async def _load(self, slug: str) -> None:
        tenant, began = self._tenants.get(slug), time.monotonic()
        try:
            snapshot = await in_thread(Snapshot.load)(slug, tenant.snapshot if tenant else None)
        finally:
            del self._loads[slug]
        if tenant:
            tenant.replace(snapshot)
        if snapshot:
            tenant = self._tenants.setdefault(slug, tenant or ActiveTenant(snapshot, self._resyncer))
            tenant.checked_at = began
            self._unconfirmed.add(slug)
            if self._polled_at > began:  # a poll overtook the load, and may know of a later change
                tenant.is_stale = self._revisions.get(slug) != snapshot.revision
        else:
            self._tenants.pop(slug, None)

    async def _poll(self) -> None:
        """Learn of every change that was committed before this call. Concurrent calls share one query."""
        asked_at = time.monotonic()
        async with self._polling:
            if self._polled_at < asked_at:
                await asyncio.sleep(self._polled_at + MIN_POLL_GAP_S - time.monotonic())
                began = time.monotonic()
                loop = asyncio.get_running_loop()
                entries = await loop.run_in_executor(self._poll_thread, read_revisions)
                self._unconfirmed |= self._revisions.update(entries)
                self._polled_at = began
                self._reload_changed()

    def _reload_changed(self) -> None:
        for slug in list(self._unconfirmed):
            tenant = self._tenants.get(slug)
            if tenant and tenant.checked_at >= self._polled_at:
                continue  # its snapshot is newer than this poll
            if tenant:
                tenant.is_stale = self._revisions.get(slug) != tenant.snapshot.revision
            if tenant and tenant.is_stale:
                self._reload(slug)
            else:
                self._unconfirmed.remove(slug)

    async def _poll_forever(self) -> None:
        while True:
            await asyncio.sleep(POLL_INTERVAL_S)
            if self._tenants:
                with suppress(DatabaseError):  # requests will meet the same error, and report it
                    await self._poll()

    async def _sweep_forever(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_INTERVAL_S)
            self._forget_old_tokens()
            for slug, tenant in list(self._tenants.items()):
                tenant.close_idle()
                if time.monotonic() - tenant.used_at > FORGET_AFTER_S and slug not in self._loads:
                    self._tenants.pop(slug).replace(None)


def _admits(snapshot: Snapshot, caller: Caller) -> bool:
    if snapshot.is_suspended:
        raise PermissionDenied("This tenant is suspended.")
    return snapshot.view_for(caller) is not None


def _read_token(digest: str) -> VerifiedToken | None:
    with every_tenant():  # its grant is in the snapshot of one tenant only
        token = ClientToken.objects.filter(digest=digest, kind=ClientToken.Kind.ACCESS).first()
    return VerifiedToken(token.grant_id, token.expires_at.timestamp()) if token else None


def _note_use(tenant_id: int, digest: str) -> None:
    with tenant_scope(tenant_id), suppress(DatabaseError):
        for key in Key.objects.filter(digest=digest):
            key.note_use()
