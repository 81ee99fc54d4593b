"""The latency of one tenant's three-call script, alone and beside another tenant that misbehaves."""

import asyncio
import multiprocessing
import os
import statistics
import time

from benchmarks.harness import BENCH, DATA, PIPELINE, Client, server
from tests.support.platform import Tenant

SECONDS = 4
ROWS = "const rows = Array.from({length: 5e4}, (_, i) => ({id: 'row ' + i, text: 'x'.repeat(100)}));"
NOISES = {
    "32 endless loops": (32, "for (;;);"),
    "64 clients of 10 ms loops": (64, "for (let i = 0; i < 5e5; i++);"),
    "200 clients of short scripts": (200, PIPELINE),
    "32 clients of 50 parallel calls": (
        32,
        "for (let i = 0; i < 50; i++) callTool('data_aggregate_sum', {values: []})",
    ),
    "8 clients moving 6 MB each way": (8, f"{ROWS} for (;;) await callTool('bench_echo', {{rows}})"),
    "16 clients filling memory": (16, "const all = []; for (;;) all.push(new Uint8Array(1e6).fill(1))"),
}


async def latencies(tenant: Tenant) -> list[float]:
    client, taken, until = Client(tenant), [], time.monotonic() + SECONDS
    while time.monotonic() < until or len(taken) < 20:
        began = time.perf_counter()
        await client.execute(PIPELINE)
        taken.append((time.perf_counter() - began) * 1000)
        await asyncio.sleep(0.005)
    return [statistics.median(taken), statistics.quantiles(taken, n=20)[-1], max(taken)]


def make_noise(tenant: Tenant, clients: int, script: str) -> None:
    async def hammer(client: Client) -> None:
        while True:
            await client.call("execute", script=script)

    async def hammer_all() -> None:
        await asyncio.wait_for(asyncio.gather(*(hammer(Client(tenant)) for _ in range(clients))), SECONDS + 30)

    os.nice(19)  # a real client would have a machine of its own
    asyncio.run(hammer_all())


if __name__ == "__main__":
    with server() as platform:
        quiet, noisy = platform.tenant("quiet", [DATA]), platform.tenant("noisy", [DATA, BENCH], timeout_ms=8000)
        row = "{:34}{:8.1f}{:8.1f}{:8.1f}"
        print(f"{'ms':34}{'median':>8}{'p95':>8}{'worst':>8}")
        asyncio.run(Client(quiet).execute("1"))
        print(row.format("alone", *asyncio.run(latencies(quiet))), flush=True)
        for name, (clients, script) in NOISES.items():
            noise = multiprocessing.get_context("fork").Process(target=make_noise, args=(noisy, clients, script))
            noise.start()
            time.sleep(2)
            print(row.format(name, *asyncio.run(latencies(quiet))), flush=True)
            noise.kill()
            time.sleep(2)
