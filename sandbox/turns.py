"""Shares the server's one event loop between tenants.

A tenant that takes far more of it than another active one goes on only when the loop has nothing else to do. It
gets the time that is left, and its flood no longer stands in front of the others' requests.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable

# Rough costs on the loop. Only their proportions matter.
REQUEST_COST_S = 0.001
CALL_COST_S = 0.00015
BYTE_COST_S = 0.00000002

WINDOW_S = 0.1
KEPT_EACH_WINDOW = 0.7
FORGOTTEN_BELOW_S = 0.00003  # one request keeps a tenant active for a second
HEAVY_FROM_S = 0.03  # about a tenth of the loop, steadily
QUIET_TURN_S = 0.00005
MAX_WAIT_S = 0.005  # between two admissions, so that a loop that is never quiet starves nobody
STALL_FROM_S = 0.005  # a step this long cannot be hidden in a quiet moment, so such steps are spaced out instead
PAUSE_PER_STALL = 4
MAX_PAUSE_S = 1


class Turns:
    def __init__(self, is_committing: Callable[[], bool]) -> None:
        self._is_committing = is_committing
        self._loop = asyncio.get_running_loop()
        self._used_s: dict[int, float] = {}
        self._window_began = self._admitted_at = 0.0
        self._lightest_s = 0.0
        self._waiting: dict[int, deque[asyncio.Future[None]]] = {}
        self._paused_until: dict[int, float] = {}

    async def take(self, tenant_id: int, cost_s: float) -> None:
        """Wait for the tenant's turn to spend this much."""
        if self._is_heavy(tenant_id):
            await self._queue(tenant_id)
            while (pause := self._paused_until.get(tenant_id, 0) - time.monotonic()) > 0:
                await asyncio.sleep(pause)
        self.charge(tenant_id, cost_s)

    def charge(self, tenant_id: int, cost_s: float) -> None:
        now = time.monotonic()
        if now - self._window_began > WINDOW_S:
            self._close_window(now)
        self._used_s[tenant_id] = self._used_s.get(tenant_id, 0) + cost_s
        if cost_s >= STALL_FROM_S:
            self._paused_until[tenant_id] = now + cost_s + min(cost_s * PAUSE_PER_STALL, MAX_PAUSE_S)

    def _is_heavy(self, tenant_id: int) -> bool:
        if len(self._used_s) < 2:
            return False
        paused = self._paused_until.get(tenant_id, 0) > time.monotonic()
        used_s = self._used_s.get(tenant_id, 0)
        return paused or tenant_id in self._waiting or used_s > max(HEAVY_FROM_S, 2 * self._lightest_s)

    def _close_window(self, now: float) -> None:
        kept = KEPT_EACH_WINDOW ** ((now - self._window_began) / WINDOW_S)
        self._window_began = now
        self._used_s = {tenant: used * kept for tenant, used in self._used_s.items() if used * kept > FORGOTTEN_BELOW_S}
        self._paused_until = {tenant: until for tenant, until in self._paused_until.items() if until > now}
        self._lightest_s = min(self._used_s.values(), default=0)

    def _queue(self, tenant_id: int) -> asyncio.Future[None]:
        if not self._waiting:
            self._loop.call_soon(self._admit_if_quiet, time.monotonic())
        turn = self._loop.create_future()
        self._waiting.setdefault(tenant_id, deque()).append(turn)
        return turn

    def _admit_if_quiet(self, last_looked_at: float) -> None:
        """Runs once in each turn of the loop, so the time since it last ran is how busy that turn was."""
        now = time.monotonic()
        if now - last_looked_at < QUIET_TURN_S or now - self._admitted_at > MAX_WAIT_S:
            self._admitted_at = now
            tenant_id = next(iter(self._waiting))
            turns = self._waiting.pop(tenant_id)
            if not (turn := turns.popleft()).done():
                turn.set_result(None)
            if turns:
                self._waiting[tenant_id] = turns  # to the back of the line
        if self._waiting:
            if self._is_committing():
                # A loop that never sleeps keeps the GIL from the audit thread, for which every tenant's reply waits.
                time.sleep(QUIET_TURN_S)
            self._loop.call_soon(self._admit_if_quiet, time.monotonic())
