"""Commands, start-up and the features that the race leaves out, at a usual size and at ten times that."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import BENCH, DATA
from tests.support.approvals import decide, paused, pending
from tests.support.platform import ROOT, Platform, Tenant
from tests.support.upstream import READ, Upstream, tool

SIZES = (1, 10)
NOUNS = ("order", "invoice", "customer", "ticket", "shipment", "refund", "report")


def once(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def typical(work: Callable[[], Any]) -> float:
    return statistics.median(once(work) for _ in range(7))


def run(tenant: Tenant, script: str) -> float:
    return typical(lambda: tenant.execute(script).text)


def resume(tenant: Tenant, calls: int) -> float:
    admin = tenant.with_new_key("--role", "admin")
    script = f"for (let i = 0; i < {calls}; i++) await callTool('data_aggregate_sum', {{values: [i]}});"
    execution = paused(tenant.execute(f"{script} await callTool('up_wipe')"))
    decide(admin, pending(admin)[0], "approve")
    return once(lambda: tenant.call("execute", resume=execution).text)


def measure(platform: Platform, upstream: Upstream, size: int) -> dict[str, float]:
    slug, text = f"size-{size}", {"type": "string"}
    upstream.tools = [tool("wipe")] + [
        tool(f"get_{NOUNS[n % 7]}_{n}", READ, f"Get the {NOUNS[n % 7]} of a {NOUNS[n % 5]}", id=text, region=text)
        for n in range(500 * size - 1)
    ]
    policy = {"max_tool_calls": 1000, "rules": [{"tools": "up_wipe", "action": "approve"}]}
    policies = {"default": policy, "wasm": {"engine": "wasm"}}
    file = {"tenant": slug, "sources": [DATA, BENCH, upstream.source()], "policies": policies}
    times = {
        "`apply`, 500 new tools": once(lambda: platform.apply(file)),
        "`sync`, 500 unchanged tools": once(lambda: platform.command("sync", slug)),
        "`export`": once(lambda: platform.command("export", slug)),
        "`key create`": once(lambda: platform.command("key", "create", slug)),
        "`run`": once(lambda: platform.command("run", slug, ROOT / "examples/sample-batch.js")),
    }
    tenant = Tenant(platform, slug, "").with_new_key()
    search = partial(tenant.call, "search", query="the refund of an order")
    typed = "".join(f"const v{n}: number = ({{ a: {n} }} as {{ a: number }}).a;\n" for n in range(100 * size))
    loop = f"let t = 0; for (let i = 0; i < {200_000 * size}; i++) t = (t * 31 + i) % 1000003; t"
    rows = f"const rows = Array.from({{length: {5000 * size}}}, (_, n) => ({{id: 'r' + n, sku: 'SKU-' + n}}));"
    return times | {
        "A cold tenant's first script, 500 tools": once(lambda: tenant.execute("1").text),
        "Its first `search`": once(search),
        "A later `search`": typical(search),
        "`get_schema`, 5 tools": typical(
            lambda: tenant.call("get_schema", tools=[f"up_{one['name']}" for one in upstream.tools[: 5 * size]]).text
        ),
        "REST, a page of 100 of 500 tools": typical(lambda: tenant.get("tools/").raise_for_status()),
        "TypeScript, 100 lines": run(tenant, f"{typed}v0"),
        "A 200,000-step loop, `native`": run(tenant, loop),
        "The same on `wasm`": run(tenant.with_new_key("--policy", "wasm"), loop),
        "5,000 rows to a tool and back": run(tenant, f"{rows} await callTool('bench_echo', {{rows}}); 1"),
        "Returning 5,000 rows, cut to fit": run(tenant, f"{rows} rows"),
        "Resuming after 50 calls": resume(tenant, 50 * size),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Upstream() as upstream:
        platform, upstream.page_size = Platform(Path(folder), CODEMODE_EGRESS_ALLOW="127.0.0.1"), 500
        with platform.serving():
            usual, large = (measure(platform, upstream, size) for size in SIZES)
        began = time.perf_counter()
        with platform.serving():
            ready_ms = (time.perf_counter() - began) * 1000
    print("| ms | Usual size | Ten times that |\n|---|--:|--:|")
    for name in usual:
        print(f"| {name} | {usual[name]:,.0f} | {large[name]:,.0f} |")
    print(f"| Ready after a restart | | {ready_ms:,.0f} |")


if __name__ == "__main__":
    main()
