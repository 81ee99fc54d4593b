"""History: every list, filter and pair of filters over 1,000,000 calls, and the server's memory during an export."""

import itertools
import json
import os
import random
import sqlite3
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from math import ceil, log2
from typing import Any
from urllib.parse import urlencode

import django
import httpx2

from benchmarks.harness import DATA, megabytes, server
from tests.support.platform import Platform, Tenant, http

CALLS = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
DAYS = 30
REPEATS = 5
BUDGET_MS = 200

# Each with its weight.
TENANTS = {"large": 90, "medium": 9, "small": 1}
STATUSES = {"ok": 95, "error": 3, "denied": 1.5, "invalid": 0.5, "unknown": 0.005}
TOOLS = {f"crm_tool_{rank}": 1 / rank for rank in range(1, 41)} | {"crm_rare": 0.0005}
CALLERS = [50, 30, 10, 10, 0.02]
# The busiest caller never uses the busiest tool: a pair of common values that matches nothing is the hardest to find.
BUSIEST_TOOL = "crm_tool_1"
PAYLOAD = json.dumps({"rows": [{"id": n, "name": f"customer {n}"} for n in range(5)]})


def pick(weights: dict[str, float]) -> str:
    return random.choices(list(weights), list(weights.values()))[0]


def history(tenant_ids: dict[str, int], callers: dict[str, list[str]]) -> Iterator[list[Any]]:
    """Each execution with its calls, oldest first."""
    from sandbox.audit.rows import CallRow, ExecutionRow

    made, start = 0, time.time() - DAYS * 86_400
    while made < CALLS:
        slug, at, count = pick(TENANTS), start + DAYS * 86_400 * made / CALLS, min(random.randint(1, 7), CALLS - made)
        [caller] = random.choices(callers[slug], CALLERS)
        shared = {"tenant_id": tenant_ids[slug], "caller": caller, "caller_name": caller, "started_at": at}
        shared |= {"result": PAYLOAD, "result_size": len(PAYLOAD), "result_sha256": "0" * 64}
        ids = [f"{int(at * 1000):012x}7{seq:03x}8{random.getrandbits(60):015x}" for seq in range(count + 1)]
        kind = {"kind": "script", "policy": "default", "caller_role": "agent"}
        execution = ExecutionRow(id=ids[0], process=ids[0], call_count=count, **kind, **shared)
        execution.status = pick({"succeeded": 95, "failed": 5, "interrupted": 0.01})
        execution.error_code = "script_error" if execution.status == "failed" else ""
        execution.script, execution.duration_ms = "await callTool('crm', {});\n" * count, random.lognormvariate(4, 1)
        rows: list[Any] = [execution]
        for seq in range(1, count + 1):
            tool = pick(TOOLS)
            tool = "crm_tool_2" if (tool, caller) == (BUSIEST_TOOL, callers[slug][0]) else tool
            call = CallRow(id=ids[seq], execution_id=ids[0], seq=seq, tool=tool, effect="read", **shared)
            call.status, call.arguments, call.duration_ms = pick(STATUSES), PAYLOAD, random.lognormvariate(2, 1)
            rows.append(call)
        made += count
        yield rows


def fill(platform: Platform, tenant_ids: dict[str, int], callers: dict[str, list[str]]) -> None:
    from sandbox.audit.rows import CallRow
    from sandbox.audit.tally import BUCKETS_PER_DOUBLING, store_tallies

    cells: dict[Any, tuple[int, float]] = {}
    executions = history(tenant_ids, callers)
    with closing(sqlite3.connect(platform.database, timeout=30)) as database:
        database.execute("PRAGMA synchronous = OFF")
        while batch := list(itertools.islice(executions, 2000)):
            with database:
                for row in itertools.chain(*batch):
                    is_call = isinstance(row, CallRow)
                    values = {name: getattr(row, name) for name in row.__struct_fields__}
                    values["started_at"] = f"{datetime.fromtimestamp(row.started_at, UTC):%Y-%m-%d %H:%M:%S.%f}"
                    kind, marks = "call" if is_call else "execution", ",".join("?" * len(values))
                    database.execute(
                        f"INSERT INTO sandbox_{kind} ({','.join(values)}) VALUES ({marks})", [*values.values()]
                    )
                    bucket = ceil(BUCKETS_PER_DOUBLING * log2(max(1, row.duration_ms)))
                    rest = (row.tool, row.status, 0) if is_call else ("", row.error_code or row.status, bucket)
                    cell = (row.tenant_id, int(row.started_at // 3600), kind, *rest)
                    count, total_ms = cells.get(cell, (0, 0))
                    cells[cell] = (count + 1, total_ms + row.duration_ms)
    store_tallies(cells)


def queries(filters: dict[str, list[str]]) -> list[str]:
    """No filter, each value of each, and each pair."""
    choices = [[(name, value) for value in values] for name, values in filters.items()]
    groups = (group for size in (0, 1, 2) for group in itertools.combinations(choices, size))
    return [urlencode(chosen) for group in groups for chosen in itertools.product(*group)]


def measure(title: str, client: httpx2.Client, address: str, variants: list[str], **options: Any) -> None:
    def median_ms(query: str) -> float:
        replies = (client.get(f"{address}?{query}", **options).raise_for_status() for _ in range(REPEATS))
        return statistics.median(reply.elapsed.total_seconds() * 1000 for reply in replies)

    times = sorted((median_ms(query), query) for query in variants)
    typical, (worst, slowest) = times[len(times) // 2][0], times[-1]
    print(f"{title:<32}{len(times):>8}{typical:>10.0f}{worst:>10.0f}  {slowest}", flush=True)
    for took, query in times:
        if took > BUDGET_MS:
            print(f"    over {BUDGET_MS} ms: {took:.0f} ms for {query}")


def export(tenant: Tenant, path: str) -> None:
    pid = tenant.platform.process.pid
    began, lines, size = time.monotonic(), 0, 0
    samples = [megabytes(pid)]
    address = f"{tenant.platform.url}/api/v1/tenants/{tenant.slug}/{path}"
    with http.stream("GET", address, headers=tenant.headers) as reply:
        for chunk in reply.raise_for_status().iter_bytes(8 * 2**20):
            lines, size = lines + chunk.count(b"\n"), size + len(chunk)
            samples.append(megabytes(pid))
    quarters = ", ".join(f"{samples[(len(samples) - 1) * part // 4]:.0f}" for part in range(5))
    print(f"{path}: {lines:,} lines, {size / 1e6:,.0f} MB in {time.monotonic() - began:.1f} s.")
    print(f"    Server's MB at the start and after each quarter: {quarters}. At most {max(samples):.0f}.", flush=True)


def main(platform: Platform) -> None:
    os.environ.update(platform.env, DJANGO_SETTINGS_MODULE="codemode_platform.settings")
    django.setup()
    platform.runs_commands_in_process = True
    from tenants.identity import caller_for_key
    from tests.support.console import member_session

    tenants = {slug: platform.tenant(slug, [DATA]) for slug in TENANTS}
    agents = {slug: [tenant.with_new_key() for _ in CALLERS] for slug, tenant in tenants.items()}
    found = {slug: [caller_for_key(agent.key, slug) for agent in agents[slug]] for slug in TENANTS}
    callers = {slug: [caller.id for caller in found[slug]] for slug in TENANTS}
    random.seed(1)
    fill(platform, {slug: found[slug][0].tenant_id for slug in TENANTS}, callers)
    print(f"{CALLS:,} calls over {DAYS} days: {platform.database.stat().st_size / 1e6:,.0f} MB")

    admin = tenants["large"].with_new_key("--role", "admin")
    api, console = f"{platform.url}/api/v1/tenants/large/", member_session(admin, "admin")
    ago = [f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%M}" for days in (1, DAYS - 1)]
    shared = {"caller": [callers["large"][0], callers["large"][-1]], "since": ago, "until": ago}
    filters = {
        "executions": {"status": ["succeeded", "failed", "interrupted", "running"], **shared},
        "calls": {"status": ["ok", "denied", "unknown", "pending"], "tool": [BUSIEST_TOOL, "crm_rare"], **shared},
    }
    oldest = admin.get(f"executions/?until={ago[1]}").json()["results"][0]["id"]
    print(f"{'Median of ' + str(REPEATS) + ', in ms':<32}{'queries':>8}{'typical':>10}{'slowest':>10}")
    for name, chosen in filters.items():
        address, variants = f"{api}{name}/", queries(chosen)
        of_one = queries({"execution": [oldest], **chosen}) if name == "calls" else variants
        measure(f"REST {name}", http, address, of_one, headers=admin.headers)
        measure(f"REST {name}, 500 a page", http, address, ["page_size=500"], headers=admin.headers)
        measure(f"REST {name}, as an agent", http, address, variants, headers=agents["large"][0].headers)
        measure(f"Console {name}", console, console_path(name), variants)
    measure("REST one execution's calls", http, f"{api}executions/{oldest}/calls/", [""], headers=admin.headers)
    spans = [f"hours={hours}" for hours in (24, 24 * 7, 24 * DAYS)]
    measure("REST statistics", http, f"{api}statistics/", spans, headers=admin.headers)
    measure("Console overview", console, console_path("overview"), spans)
    for path in ("calls/export/", "calls/export/?format=csv"):
        export(admin, path)


def console_path(page: str) -> str:
    from django.urls import reverse

    return reverse(page, kwargs={"tenant": "large"}).removeprefix("/console/")


if __name__ == "__main__":
    with server() as platform:
        main(platform)
