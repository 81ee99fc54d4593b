"""Lets slow work, however deep, show how far it is to whoever started it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int], None]  # the step, how much of it is done, and its total

_listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


def report(step: str, done: int, total: int) -> None:
    if listener := _listener.get():
        listener(step, done, total)


@contextmanager
def reported_to(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
