"""Runs ORM code for asynchronous callers, and holds what differs between SQLite and PostgreSQL."""

from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from channels.db import DatabaseSyncToAsync
from django.db import connection, connections, transaction

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# Channels' default is one thread for the whole process, in which a large catalog would hold up every other tenant.
_THREADS = ThreadPoolExecutor(8, thread_name_prefix="database")


def in_thread(
    function: Callable[Parameters, Result], threads: ThreadPoolExecutor = _THREADS
) -> Callable[Parameters, Coroutine[Any, Any, Result]]:
    wrapped: Callable[Parameters, Coroutine[Any, Any, Result]]
    wrapped = DatabaseSyncToAsync(function, thread_sensitive=False, executor=threads)
    return wrapped


@contextmanager
def concurrent_transaction() -> Iterator[None]:
    """For writes that rest on no earlier read. On PostgreSQL it skips the lock that `transaction.atomic` takes."""
    database: Any = connections["default"]
    database.takes_write_lock = False
    try:
        with transaction.atomic():
            yield
    finally:
        database.takes_write_lock = True


@contextmanager
def without_timeouts() -> Iterator[None]:
    """For work that takes as long as the database is large."""
    with connection.cursor() as cursor:  # keeps this thread on one connection
        if connection.vendor == "postgresql":
            cursor.execute("SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0")
            connection.connection.patience_s = None  # the pool does not take such a one back
        yield
