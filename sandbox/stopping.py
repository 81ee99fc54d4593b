"""Stops running executions from outside: at someone's request, or because their caller's access has ended."""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import DatabaseError

from sandbox.approvals.deciding import end_paused
from sandbox.models import Execution, StopRequest
from tenants.callers import ACCESS_ENDED, Caller, Power
from tenants.database import in_thread
from tenants.registry import Registry
from tenants.tasks import spawn

POLL_INTERVAL_S = 0.25


def may_stop(caller: Caller, execution: Execution) -> bool:
    return execution.caller == caller.id or caller.can(Power.ADMINISTER)


def request_stop(caller: Caller, execution: Execution) -> None:
    """Its own caller or an admin may. It stops within a second, on whichever node it runs."""
    if not may_stop(caller, execution):
        raise PermissionDenied("Only an admin can cancel another caller's execution.")
    if end_paused(execution.pk, f"{caller.name} cancelled this execution. Do not retry it."):
        return
    execution.refresh_from_db(fields=["status"])
    if execution.status != Execution.Status.RUNNING:
        raise ValidationError(f"This execution is not running: it is {execution.status}.")
    StopRequest.objects.get_or_create(execution=execution, defaults={"requested_by": caller.name})


class _Running(NamedTuple):
    caller: Caller
    since: float
    stop: Callable[[str], None]


class Stopper:
    """Looks only at executions that have lasted a while, so that short ones cost it nothing."""

    def __init__(self, registry: Registry) -> None:
        self.running: dict[str, _Running] = {}
        self._registry = registry
        self._watching = spawn(self._watch())

    @contextmanager
    def watch(self, execution_id: str, caller: Caller, stop: Callable[[str], None]) -> Iterator[None]:
        self.running[execution_id] = _Running(caller, time.monotonic(), stop)
        try:
            yield
        finally:
            del self.running[execution_id]

    def close(self) -> None:
        self._watching.cancel()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_INTERVAL_S)
            if any(time.monotonic() - run.since > POLL_INTERVAL_S for run in self.running.values()):
                with suppress(DatabaseError):
                    await self._stop_the_unwanted()

    async def _stop_the_unwanted(self) -> None:
        for execution_id, name in await in_thread(_requests)():
            if run := self.running.get(str(execution_id)):
                run.stop(f"{name} cancelled this execution. Do not retry it.")
        for caller in {run.caller for run in self.running.values()}:
            if await self._registry.access(caller) is None:
                for run in [run for run in self.running.values() if run.caller == caller]:
                    run.stop(ACCESS_ENDED)


def _requests() -> list[tuple[uuid.UUID, str]]:
    requests = StopRequest.objects.filter(execution__status=Execution.Status.RUNNING)
    return list(requests.values_list("execution", "requested_by"))
