"""python -m benchmarks.race [--only batch,chain] [--protocol 2025-11-25] [--chart FILE.svg]. It needs Node and npm."""

import argparse
import asyncio
import json
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import DATA, server
from benchmarks.race.chart import chart
from benchmarks.race.wire import LEGACY, MODERN, Connection
from benchmarks.race.workloads import WORKLOADS, Workload
from tests.support.platform import ROOT
from tests.support.processes import eventually, free_port

HERE = Path(__file__).parent
PEERS = ROOT / "build/peers"
ROUNDS = 3
ROUND_S = 2


class Runner(NamedTuple):
    url: str
    protocol: str
    key: str | None = None
    runs_python: bool = False


def install_peers() -> None:
    PEERS.mkdir(parents=True, exist_ok=True)
    for name in ("package.json", "peer_node.mjs"):
        shutil.copy(HERE / name, PEERS)
    if not (PEERS / "venv/bin/fastmcp").exists():
        for command in (
            ["npm", "install", "--silent"],
            [sys.executable, "-m", "venv", "venv"],
            ["venv/bin/pip", "install", "--quiet", "fastmcp[code-mode]", "uvloop", "httptools"],
        ):
            subprocess.run(command, cwd=PEERS, check=True)


@contextmanager
def listening(program: str | Path, script: Path, *arguments: str) -> Iterator[str]:
    port = free_port()

    def answers() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    env = os.environ | {"FASTMCP_CHECK_FOR_UPDATES": "off", "NODE_NO_WARNINGS": "1"}
    with subprocess.Popen([program, script, str(port), *arguments], env=env) as process:
        try:
            eventually(answers, 60)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.terminate()


async def scripts_a_second(runner: Runner, workload: Workload) -> float:
    async def client(connection: Connection) -> int:
        done = 0
        while time.perf_counter() < began + ROUND_S:
            n = random.randrange(100_000)
            python, js = {"code": f"N = {n}\n{workload.python}"}, {"script": f"const N = {n};\n{workload.js}"}
            result: dict[str, Any] = await connection.call("execute", python if runner.runs_python else js)
            assert not result.get("isError") and json.loads(result["content"][0]["text"]) == workload.expect(n), result
            done += 1
        connection.close()
        return done

    connections = [await Connection(runner.url, runner.key, runner.protocol).open() for _ in range(workload.clients)]
    began = time.perf_counter()
    return sum(await asyncio.gather(*map(client, connections))) / (time.perf_counter() - began)


@contextmanager
def peers(upstream: str) -> Iterator[list[Runner]]:
    with (
        listening("node", PEERS / "peer_node.mjs", upstream) as node,
        listening(PEERS / "venv/bin/python", HERE / "peer_fastmcp.py", upstream) as fastmcp,
    ):
        yield [Runner(node, LEGACY), Runner(fastmcp, MODERN, runs_python=True)]


def race(platform: Runner, upstream: str, names: list[str]) -> dict[str, float]:
    print("| Scripts a second | Codemode | Node stand-in | FastMCP | Against the faster |\n|---|--:|--:|--:|--:|")
    ratios = {}
    for workload in (WORKLOADS[name] for name in names):
        with peers(upstream) as fresh:  # the Node stand-in slows down with every upstream call that it has made
            runners = [platform, *fresh]
            rounds = [[asyncio.run(scripts_a_second(one, workload)) for one in runners] for _ in range(ROUNDS + 1)]
        ours, *theirs = map(statistics.median, zip(*rounds[1:], strict=True))  # the first round only warms up
        ratios[workload.about] = ours / max(theirs)
        rates = " | ".join(f"{rate:,.0f}" for rate in (ours, *theirs))
        print(f"| {workload.about} | {rates} | {ratios[workload.about]:.2f}x |", flush=True)
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios.values()):.2f}x |")
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(WORKLOADS))
    parser.add_argument("--protocol", default=MODERN, choices=[MODERN, LEGACY])
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    install_peers()
    with ExitStack() as running:
        upstream = running.enter_context(listening("node", HERE / "upstream.mjs"))
        tenant = running.enter_context(server()).tenant("race", [DATA, {"name": "up", "kind": "mcp", "url": upstream}])
        ratios = race(Runner(tenant.endpoint, options.protocol, tenant.key), upstream, options.only.split(","))
    if options.chart:
        options.chart.write_text(chart(ratios))


main()
