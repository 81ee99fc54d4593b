"""Limits that hold across nodes. Times are Redis's own. Each node also enforces them alone, in case Redis fails."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from sandbox.cluster.link import TIMEOUT_S, Link
from sandbox.pool.errors import Busy
from tenants.tasks import spawn

LEASE_MS = 8000  # for which a dead node's slots stay taken
RENEW_S = 2
RECHECK_S = 0.5  # a lease that runs out wakes nobody

_NOW = "local time = redis.call('TIME'); local now = time[1] * 1000 + math.floor(time[2] / 1000)"

# Counts one execution and returns 0, or returns the milliseconds until there is room for it.
_COUNT = f"""{_NOW}
local starts, limit, name = KEYS[1], tonumber(ARGV[1]), ARGV[2]
redis.call('ZREMRANGEBYSCORE', starts, '-inf', now - 60000)
local oldest = redis.call('ZREVRANGE', starts, limit - 1, limit - 1, 'WITHSCORES')[2]
if oldest then return oldest + 60000 - now end
redis.call('ZADD', starts, now, name)
redis.call('PEXPIRE', starts, 60000)
return 0
"""

# A tenant's scripts stand in one line, and the first `limit` of them run. This joins it or stays in it, and returns
# the place. A script that runs already, as when Redis has restarted, goes to the front.
_STAND = f"""{_NOW}
local line, leases, ticket, is_running = KEYS[1], KEYS[2], ARGV[1], ARGV[2] == '1'
for _, lapsed in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now)) do
    redis.call('ZREM', line, lapsed)
    redis.call('ZREM', leases, lapsed)
end
if is_running then
    redis.call('ZADD', line, 0, ticket)
else
    redis.call('ZADD', line, 'NX', (redis.call('ZRANGE', line, -1, -1, 'WITHSCORES')[2] or 0) + 1, ticket)
end
redis.call('ZADD', leases, now + {LEASE_MS}, ticket)
redis.call('PEXPIRE', line, {LEASE_MS})
redis.call('PEXPIRE', leases, {LEASE_MS})
return redis.call('ZRANK', line, ticket)
"""

# Leaves the line, and wakes the script whose turn that makes it. A ticket starts with its node's name.
_LEAVE = """
local line, leases, ticket, limit, wake = KEYS[1], KEYS[2], ARGV[1], tonumber(ARGV[2]), ARGV[3]
redis.call('ZREM', line, ticket)
redis.call('ZREM', leases, ticket)
local admitted = redis.call('ZRANGE', line, limit - 1, limit - 1)[1]
if admitted then redis.call('PUBLISH', wake .. string.match(admitted, '^%x+'), admitted) end
return 1
"""


class SharedLimits:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._count, self._stand, self._leave = map(link.redis.register_script, (_COUNT, _STAND, _LEAVE))
        self._standing: set[asyncio.Task[None]] = set()

    async def count_execution(self, caller: str, per_minute: int) -> float:
        """0 if it may start, and otherwise the seconds until one may."""
        keys = [f"{self._link.prefix}:rate:{caller}"]
        wait_ms: int | None = await self._link.attempt(lambda: self._count(keys, [per_minute, uuid.uuid4().hex]))
        return (wait_ms or 0) / 1000

    @asynccontextmanager
    async def slot(self, tenant_id: int, limit: int, wait_s: float) -> AsyncIterator[None]:
        """Raises Busy."""
        place = _Place(f"{self._link.node}:{uuid.uuid4().hex}")
        # One task sends all of a place's commands, so that none overtakes another.
        standing = spawn(self._stand_in_line(tenant_id, limit, place, wait_s))
        self._standing.add(standing)
        standing.add_done_callback(self._standing.discard)
        try:
            await place.decided.wait()
            if not place.is_running:
                raise Busy(f"This tenant is running {limit} scripts, and there is no room for more. Retry shortly.")
            yield
        finally:
            place.is_over = True
            place.changed.set()

    async def close(self) -> None:
        if self._standing:
            await asyncio.wait(self._standing, timeout=TIMEOUT_S)

    async def _stand_in_line(self, tenant_id: int, limit: int, place: "_Place", wait_s: float) -> None:
        link, loop = self._link, asyncio.get_running_loop()
        keys = [f"{link.prefix}:{name}:{tenant_id}" for name in ("line", "leases")]
        gives_up_at = loop.time() + wait_s
        link.wakeups[place.ticket] = place.changed
        lapses_at = 0.0  # the latest lease that Redis may have granted
        try:
            while not place.is_over:
                place.changed.clear()
                if link.is_up:
                    lapses_at = loop.time() + LEASE_MS / 1000
                ahead = await link.attempt(lambda: self._stand(keys, [place.ticket, int(place.is_running)]))
                if ahead is None or ahead < limit:
                    place.is_running = True
                    place.decided.set()
                elif not place.is_running and loop.time() >= gives_up_at:
                    break
                with suppress(TimeoutError):
                    async with asyncio.timeout(RENEW_S if place.is_running else RECHECK_S):
                        await place.changed.wait()
        finally:
            place.decided.set()
            del link.wakeups[place.ticket]
        leave = partial(self._leave, keys, [place.ticket, limit, f"{link.prefix}:wake:"])
        while not await link.attempt(leave) and loop.time() < lapses_at:  # or a brief drop would keep the slot taken
            await asyncio.sleep(RECHECK_S)


class _Place:
    def __init__(self, ticket: str) -> None:
        self.ticket = ticket
        self.is_running = self.is_over = False
        self.decided = asyncio.Event()
        self.changed = asyncio.Event()
