"""Python tools that block, fail and take rich types."""

import threading
from dataclasses import dataclass
from datetime import date

from tenants.toolset import Caller, Toolset

toolset = Toolset()
not_a_toolset = 7
_released = threading.Event()


@dataclass
class Booking:
    day: date
    guests: int = 1


@toolset.tool(effect="read")
def block() -> bool:
    return _released.wait(20)


@toolset.tool(effect="read")
async def release() -> None:
    _released.set()


@toolset.tool(effect="read")
def crash() -> None:
    raise RuntimeError("dsn=very-private")


@toolset.tool(effect="read")
def weekday(booking: Booking, tags: list[str] = []) -> str:  # noqa: B006
    """Name the day of a booking."""
    return f"{booking.day:%A} for {booking.guests}"


@toolset.tool(effect="read")
def whoami(caller: Caller) -> list[str]:
    return [caller.tenant, caller.name, caller.role]


@toolset.tool(effect="read")
def first_of_nothing() -> int:
    return next(iter([]))
