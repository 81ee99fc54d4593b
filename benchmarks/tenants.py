"""A server with 1,000 tenants beside a server with one. They take turns, so that the machine's noise hits both alike.

Run it as root, or the workers' memory reads as zero.
"""

import asyncio
import itertools
import os
import resource
import statistics
import time
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path

import django

from benchmarks.harness import DATA, PIPELINE, Client, memory, server
from sandbox.pool.pool import SURPLUS_IDLE_S
from sandbox.pool.usage import cpu_seconds
from tests.support.platform import Platform, Tenant
from tests.support.processes import descendants

TENANTS = 1000
BUSY = 4
ROUNDS = 2  # of one script for each tenant
TURN = 50  # scripts in a row for one case
LOADERS = 8
IDLE_S = 4


def copy_tenant(original: Tenant, count: int) -> list[Tenant]:
    """Row by row, since `apply` would take minutes for them all."""
    os.environ.update(original.platform.env, DJANGO_SETTINGS_MODULE="codemode_platform.settings")
    django.setup()
    from django.db import transaction

    from tenants import models
    from tenants.scoping import every_tenant

    def copies(row, changes):
        rows = [copy(row) for _ in changes]
        for one, changed in zip(rows, changes, strict=True):
            vars(one).update(changed, id=None)
            one._state.fields_cache = {}
        return type(row).objects.bulk_create(rows)

    with every_tenant(), transaction.atomic():
        first = models.Tenant.objects.get(slug=original.slug)
        tenants = copies(first, [{"slug": f"copy-{number}"} for number in range(count)])
        owners = [{"tenant_id": tenant.pk} for tenant in tenants]
        policies, sources = copies(first.policy_set.get(), owners), copies(first.source_set.get(), owners)
        for tool in first.tool_set.all():
            copies(tool, [{"tenant_id": source.tenant_id, "source_id": source.pk} for source in sources])
        keys = [models.Key(tenant_id=policy.tenant_id, policy=policy) for policy in policies]
        secrets = [key.new_secret() for key in keys]
        models.Key.objects.bulk_create(keys)
    return [Tenant(original.platform, tenant.slug, secret) for tenant, secret in zip(tenants, secrets, strict=True)]


@dataclass
class Case:
    name: str
    platform: Platform
    tenants: Iterator[Tenant]
    latencies_ms: list[float] = field(default_factory=list)
    server_cpu_s: float = 0

    async def run(self, scripts: int) -> None:
        """One at a time over one connection, as from a proxy."""
        tenants = list(itertools.islice(self.tenants, scripts))
        client, cpu_before_s = Client(tenants[0]), cpu_seconds(self.platform.process.pid)
        for tenant in tenants:
            client._tenant = tenant
            began = time.perf_counter()
            await client.execute(PIPELINE)
            self.latencies_ms.append((time.perf_counter() - began) * 1000)
        self.server_cpu_s += cpu_seconds(self.platform.process.pid) - cpu_before_s
        client.close()

    def figures(self) -> list[float]:
        taken = self.latencies_ms
        return [statistics.median(taken), statistics.quantiles(taken, n=20)[-1], self.server_cpu_s * 1000 / len(taken)]


def report_memory(when: str, platform: Platform) -> None:
    pid = platform.process.pid
    counts = f"{len(descendants(pid))} processes, {len(list(Path(f'/proc/{pid}/task').iterdir()))} threads"
    print("{:34}server {:4.0f} MB, workers {:5.0f} MB, {}".format(when, *memory(platform), counts), flush=True)


def report_idle_cpu(*platforms: Platform) -> None:
    before = [cpu_seconds(platform.process.pid) for platform in platforms]
    time.sleep(IDLE_S)
    shares = [(cpu_seconds(one.process.pid) - then) / IDLE_S for one, then in zip(platforms, before, strict=True)]
    print("Idle, of a core: {:.1%} with one tenant and {:.1%} with all".format(*shares))


async def compare(single: Tenant, many: list[Tenant]) -> None:
    small, large = single.platform, many[0].platform
    await Case("", small, itertools.repeat(single)).run(TURN)
    report_memory("One tenant", small)
    first = Case("A tenant's first script", large, iter(many))
    await first.run(TURN)
    for _ in range(2):  # the second pass reopens any pool that closed during a slow first one
        tenants = iter(many)
        await asyncio.gather(*(Case("", large, tenants).run(TENANTS // LOADERS) for _ in range(LOADERS)))
    await asyncio.sleep(SURPLUS_IDLE_S + 1)
    await Case("", small, itertools.repeat(single)).run(TURN)
    report_memory(f"{TENANTS:,} tenants, all in use", large)
    cases = [
        Case("One tenant", small, itertools.repeat(single)),
        Case(f"{BUSY} busy among {TENANTS:,}", large, itertools.cycle(many[:BUSY])),
        Case(f"Spread over {TENANTS:,}", large, itertools.cycle(many)),
    ]
    for number in range(1, ROUNDS + 1):
        for _, case in itertools.product(range(TENANTS // TURN), cases):
            await case.run(TURN)
        report_memory(f"After round {number}", large)
    report_idle_cpu(small, large)
    print(f"\n{'ms, and against one tenant':28}{'median':>16}{'p95':>16}{'server CPU':>16}")
    for case in (*cases, first):
        pairs = zip(case.figures(), cases[0].figures(), strict=True)
        print(f"{case.name:28}" + "".join(f"{value:9.2f}{value / base:6.2f}x" for value, base in pairs))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with server() as small, server() as large:
        original = large.tenant("original", [DATA])
        asyncio.run(compare(small.tenant("single", [DATA]), [original, *copy_tenant(original, TENANTS - 1)]))
