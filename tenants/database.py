"""Runs ORM code for asynchronous callers."""

from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from channels.db import DatabaseSyncToAsync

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
