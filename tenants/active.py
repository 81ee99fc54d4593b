"""A tenant that this process is serving: its latest snapshot, and its connections to its sources."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from django.db import DatabaseError

from tenants.callers import Caller
from tenants.database import in_thread
from tenants.encryption import DecryptionError
from tenants.models import Source
from tenants.resync import Resyncer
from tenants.scoping import tenant_scope
from tenants.snapshot import Snapshot
from tenants.sources.base import unavailable
from tenants.sources.config import PythonConfig, SourceSpec
from tenants.sources.connection import Connection
from tenants.sources.oauth.accounts import Seat, sign_in_needed, user_id_of
from tenants.tasks import spawn

CLOSE_IDLE_AFTER_S = 120


class ActiveTenant:
    def __init__(self, snapshot: Snapshot, resyncer: Resyncer | None) -> None:
        self._resyncer = resyncer
        self.snapshot = snapshot
        self.is_stale = False
        self.checked_at = self.used_at = time.monotonic()
        self.changed = asyncio.Event()  # set and replaced at each new snapshot
        self.use_noted_until: dict[str, float] = {}  # by key
        self._connections: dict[Seat, Connection] = {}
        self._watch_sources()

    def connection(self, source: str, caller: Caller) -> Connection:
        spec = self.snapshot.catalog.sources[source]
        if isinstance(spec, DecryptionError):
            raise unavailable(source, str(spec))
        if connection := self._connect(spec, Seat(source, user_id_of(caller) if spec.is_personal else None)):
            return connection
        raise sign_in_needed(spec, caller)

    def _connect(self, spec: SourceSpec, seat: Seat) -> Connection | None:
        """None if that takes an account which nobody has connected."""
        if seat not in self._connections:
            account = self.snapshot.accounts.get(seat)
            if spec.oauth and spec.oauth.account != "client" and account is None:
                return None
            if spec.is_personal:  # what one person meets says nothing of the source's health or tools
                return self._connections.setdefault(seat, Connection(spec, account))
            connection = self._connections[seat] = Connection(spec, account, partial(_report_health, spec))
            if self._resyncer:
                connection.watch(partial(self._resyncer.request, spec.tenant_id, spec.name))
        return self._connections[seat]

    def close_idle(self) -> None:
        """Those that hear of no changes: a person's own, and a toolset's, which holds threads."""
        idle_since = time.monotonic() - CLOSE_IDLE_AFTER_S
        for seat, open_connection in list(self._connections.items()):
            is_needless = seat.user_id or isinstance(open_connection.spec.config, PythonConfig)
            if is_needless and open_connection.used_at < idle_since:
                self._connections.pop(seat).retire()

    def open_connection(self, spec: SourceSpec) -> Connection | None:
        found = self._connections.get(Seat(spec.name))
        return found if found and found.spec == spec else None

    def _watch_sources(self) -> None:
        """A server connects ahead of the first call, to hear of changed tools."""
        for name, spec in self.snapshot.catalog.sources.items():
            if self._resyncer and isinstance(spec, SourceSpec):
                self._connect(spec, Seat(name))

    def replace(self, snapshot: Snapshot | None) -> None:
        """Take a new snapshot, or None when the tenant is gone."""
        sources = snapshot.catalog.sources if snapshot else {}
        accounts = snapshot.accounts if snapshot else {}
        for seat, open_connection in list(self._connections.items()):
            if (sources.get(seat.source), accounts.get(seat)) != (open_connection.spec, open_connection.account):
                self._connections.pop(seat).retire()
        if snapshot:
            self.snapshot, self.is_stale = snapshot, False
            self._watch_sources()
        self.changed.set()
        self.changed = asyncio.Event()

    async def close(self) -> None:
        await asyncio.gather(*(open_connection.close() for open_connection in self._connections.values()))


def _report_health(spec: SourceSpec, problem: str) -> None:
    def store() -> None:
        with tenant_scope(spec.tenant_id), suppress(DatabaseError):
            Source.objects.filter(name=spec.name).exclude(problem=problem).update(problem=problem)

    spawn(in_thread(store)())
