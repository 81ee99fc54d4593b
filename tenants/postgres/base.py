"""A thread has a connection only for a statement or a transaction.

Django would keep it until the end of the request. Pages that wait for a script or a source could then use up the pool,
and starve the very work that they wait for.
"""

import os
import weakref
from functools import cache
from typing import Any

from django.conf import settings
from django.db.backends import utils
from django.db.backends.postgresql import base
from django_scopes import get_scope
from psycopg.types.json import Jsonb

from tenants.postgres.pool import Pool

# The first halves of advisory locks' keys.
SETUP_LOCK, WRITE_LOCK = 0x636D01, 0x636D02


@cache
def _pool(process_id: int) -> Pool:
    return Pool(settings.CODEMODE_DATABASE_CONNECTIONS, settings.CODEMODE_DATABASE_TIMEOUT_S)


class Cursor(utils.CursorWrapper):
    def execute(self, sql: Any, params: Any = None) -> Any:
        return super().execute(sql, _storable(params))

    def executemany(self, sql: Any, param_list: Any) -> Any:
        return super().executemany(sql, [_storable(params) for params in param_list])

    def close(self) -> None:
        try:
            self.cursor.close()
        finally:
            self.db.release_if_idle()


def _storable(params: Any) -> Any:
    """PostgreSQL's text cannot hold NUL, and one in a script must not fail the audit rows of everyone."""
    if not isinstance(params, list | tuple):
        return params
    return [_without_nul(value) for value in params]


def _without_nul(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace("\0", "\ufffd") if "\0" in value else value
    if isinstance(value, Jsonb):
        return Jsonb(_without_nul(value.obj), value.dumps)
    if isinstance(value, dict):
        return {_without_nul(key): _without_nul(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nul(item) for item in value]
    return value


class DatabaseWrapper(base.DatabaseWrapper):
    # As wide as SQLite's, so that whatever fits there fits here. Lengths and ranges are for validation to hold.
    data_types = {**base.DatabaseWrapper.data_types, "CharField": "varchar", "PositiveIntegerField": "bigint"}
    takes_write_lock = True
    _is_connecting = False

    def connect(self) -> None:
        self._cursors: weakref.WeakSet[Any] = weakref.WeakSet()
        self._is_connecting = True
        try:
            super().connect()
        finally:
            self._is_connecting = False

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        pool = _pool(os.getpid())
        connection = pool.take(conn_params)
        self._give_back = weakref.finalize(self, pool.give_back, connection)  # also if the thread ends with it
        return connection

    def _close(self) -> None:
        self._give_back()
        self.connection = None  # it may be another thread's by now

    def release_if_idle(self) -> None:
        if self.connection and self.autocommit and not self._is_connecting and all(c.closed for c in self._cursors):
            self.close()

    def make_cursor(self, cursor: Any) -> Cursor:
        self._cursors.add(cursor)
        return Cursor(cursor, self)

    def set_autocommit(self, autocommit: bool, *args: Any, **kwargs: Any) -> None:
        """Django calls this as a transaction begins, and once it has ended."""
        try:
            super().set_autocommit(autocommit, *args, **kwargs)
            if not autocommit and self.takes_write_lock:
                self._take_write_lock()
        except BaseException:
            self.close()
            raise
        self.release_if_idle()

    def _take_write_lock(self) -> None:
        """As on SQLite, what a transaction has read stays true until it ends. Tenants do not wait for each other."""
        scope = get_scope()
        with self.cursor() as cursor:
            if scope.get("_enabled", True) and scope.get("tenant"):
                locks = "SELECT pg_advisory_xact_lock_shared(%s, 0), pg_advisory_xact_lock(%s, %s)"
                cursor.execute(locks, [WRITE_LOCK, WRITE_LOCK, scope["tenant"]])
            else:
                cursor.execute("SELECT pg_advisory_xact_lock(%s, 0)", [WRITE_LOCK])
