"""Watches workers from outside, so that a tenant that takes the CPU or the memory slows or loses only its own."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass

from sandbox.pool import scheduling, usage
from sandbox.pool.worker import Worker

TICK_S = 0.02
TICK_PER_WORKER_S = 0.0001  # with thousands of workers the ticks thin out, to keep their cost to a few percent
WINDOW_S = 0.1
LONG_RUN_S = 0.05  # of CPU time
MEASURE_AFTER_S = 0.002  # of CPU time, without which memory cannot grow
ACTIVE_S = 1
WORKER_BYTES = 3 * 2**20  # what a worker takes before any script


@dataclass(slots=True)
class _Account:
    tenant_id: int
    cpu_s: float
    cpu_when_lent_s: float
    cpu_when_measured_s: float
    inherited_bytes: int  # shared with the fork server
    grown_bytes: int = 0
    is_demoted: bool = False


class Governor:
    def __init__(self, memory_bytes: int) -> None:
        self._memory_bytes = memory_bytes
        self._loop = asyncio.get_running_loop()
        self._accounts: dict[Worker, _Account] = {}
        self._lent: set[Worker] = set()
        self._idle_bytes = 0  # at least what the idle workers held when last measured
        self._active_at: dict[int, float] = {}
        self._window_began = time.monotonic()
        self._window_cpu_s: dict[int, float] = {}
        self._greedy: set[int] = set()  # tenants that took over half the machine while others were active
        self._timer: asyncio.TimerHandle | None = None

    def lend(self, tenant_id: int, worker: Worker) -> None:
        if worker not in self._accounts:
            self._accounts[worker] = _Account(tenant_id, 0, 0, 0, usage.anonymous_bytes(worker.pid))
        else:
            self._idle_bytes -= WORKER_BYTES
        account = self._read_cpu(worker)
        account.cpu_when_lent_s = account.cpu_s
        self._lent.add(worker)
        self._active_at[tenant_id] = time.monotonic()
        if tenant_id in self._greedy:
            self._demote(worker)
        if self._timer is None:
            self._timer = self._loop.call_later(TICK_S, self._tick)

    def take_back(self, worker: Worker) -> None:
        self._lent.discard(worker)
        self._retire_if_demoted(worker)
        if worker.is_alive:
            self._idle_bytes += self._held_bytes(worker)
        else:
            del self._accounts[worker]

    def check_idle(self) -> None:
        """An idle worker does nothing, unless a script has taken it over."""
        self._idle_bytes = 0
        for worker in self._accounts.keys() - self._lent:
            if worker.is_alive:
                self._check(worker)
                self._retire_if_demoted(worker)
                self._idle_bytes += self._held_bytes(worker)
            else:
                del self._accounts[worker]
        if self._timer is None:
            self._close_window()

    def _tick(self) -> None:
        for worker in self._lent:
            if worker.is_alive:
                self._check(worker)
                worker.keep_off(None)  # the other cores may not stay idle
        if time.monotonic() - self._window_began >= WINDOW_S:
            self._close_window()
            self._free_memory()
        delay = max(TICK_S, len(self._lent) * TICK_PER_WORKER_S)
        self._timer = self._loop.call_later(delay, self._tick) if self._lent else None

    def _read_cpu(self, worker: Worker) -> _Account:
        account = self._accounts[worker]
        spent = max(0, usage.cpu_seconds(worker.pid) - account.cpu_s)
        account.cpu_s += spent
        self._window_cpu_s[account.tenant_id] = self._window_cpu_s.get(account.tenant_id, 0) + spent
        return account

    def _check(self, worker: Worker) -> None:
        account = self._read_cpu(worker)
        if account.cpu_s - account.cpu_when_lent_s > LONG_RUN_S or account.tenant_id in self._greedy:
            self._demote(worker)
        if account.cpu_s - account.cpu_when_measured_s > MEASURE_AFTER_S:
            account.cpu_when_measured_s = account.cpu_s
            account.grown_bytes = max(0, usage.anonymous_bytes(worker.pid) - account.inherited_bytes)

    def _close_window(self) -> None:
        now = time.monotonic()
        self._active_at = {tenant: at for tenant, at in self._active_at.items() if now - at < ACTIVE_S}
        # Demoted workers get less, so a lower bar keeps a tenant from slipping in and out at every window.
        share = (now - self._window_began) * usage.CORES / 2
        self._greedy = {
            tenant
            for tenant, spent in self._window_cpu_s.items()
            if spent > (share / 4 if tenant in self._greedy else share) and self._active_at.keys() - {tenant}
        }
        self._window_began, self._window_cpu_s = now, {}

    def _demote(self, worker: Worker) -> None:
        account = self._accounts[worker]
        if not account.is_demoted:
            account.is_demoted = True
            scheduling.lower_priority(worker.pid)

    def _retire_if_demoted(self, worker: Worker) -> None:
        """Priority cannot be given back. A greedy tenant keeps such workers, since it would only get more of them."""
        account = self._accounts[worker]
        if account.is_demoted and account.tenant_id not in self._greedy:
            worker.kill()

    def _held_bytes(self, worker: Worker) -> int:
        return WORKER_BYTES + self._accounts[worker].grown_bytes + worker.bytes_in_server

    def _free_memory(self) -> None:
        """Past the node's budget, stop the largest scripts of whichever tenant holds the most."""
        if self._idle_bytes + sum(map(self._held_bytes, self._lent)) <= self._memory_bytes:
            return  # without a walk through every tenant's idle workers
        held = {worker: self._held_bytes(worker) for worker in self._accounts if worker.is_alive}
        while sum(held.values()) > self._memory_bytes:
            by_tenant: Counter[int] = Counter()
            for worker, size in held.items():
                by_tenant[self._accounts[worker].tenant_id] += size
            [(tenant_id, _)] = by_tenant.most_common(1)
            victim = max((w for w in held if self._accounts[w].tenant_id == tenant_id), key=held.__getitem__)
            del held[victim]
            victim.evict()
