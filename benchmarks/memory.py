"""Memory: 1,000 scripts that wait on a tool at once, and 50,000 executions in a row. Run it as root."""

import asyncio
import resource

from benchmarks.harness import BENCH, DATA, PIPELINE, Client, memory, server
from tests.support.platform import Platform

WAITING = 1000
EXECUTIONS = 50_000
CLIENTS = 8


async def waiting(platform: Platform, engine: str) -> None:
    limits = {"max_concurrent_executions": WAITING + 1}
    tenant = platform.tenant("waiting", [BENCH], limits=limits, timeout_ms=300_000, engine=engine)
    control = Client(tenant)
    await control.execute("1")
    before = memory(platform)
    scripts = asyncio.gather(*(Client(tenant).execute("await callTool('bench_wait'); 1") for _ in range(WAITING)))
    while not scripts.done() and int(await control.execute("callTool('bench_count_waiting')")) < WAITING:
        await asyncio.sleep(0.5)
    in_server, in_workers = ((now - then) / WAITING for now, then in zip(memory(platform), before, strict=True))
    await control.execute("callTool('bench_release')")
    assert await scripts == ["1"] * WAITING
    print(f"{engine}, {WAITING} waiting: {in_workers:.2f} MB each in its worker and {in_server:.2f} MB in the server")


async def steady(platform: Platform) -> None:
    tenant = platform.tenant("steady", [DATA])
    clients = [Client(tenant) for _ in range(CLIENTS)]

    async def run(client: Client, count: int) -> None:
        for _ in range(count):
            await client.execute(PIPELINE)

    for done in range(10_000, EXECUTIONS + 1, 10_000):
        await asyncio.gather(*(run(client, 10_000 // CLIENTS) for client in clients))
        print("after {:,} executions: server {:.0f} MB, workers {:.0f} MB".format(done, *memory(platform)), flush=True)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for engine in ("native", "wasm"):
        with server() as platform:
            asyncio.run(waiting(platform, engine))
    with server() as platform:
        asyncio.run(steady(platform))
