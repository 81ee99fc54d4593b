"""Search: recall@5 and latency over MCP, for a folder with a tools.json and a queries.jsonl."""

import argparse
import asyncio
import json
import re
import statistics
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.harness import Client, server
from tests.support.platform import Tenant
from tests.support.upstream import Upstream

LIMIT = 5


async def measure(tenant: Tenant, queries: list[dict[str, Any]]) -> None:
    client = Client(tenant)
    began = time.perf_counter()
    await client.call("search", query="warm up")
    print(f"first search, which builds the index: {time.perf_counter() - began:.2f} s")
    recalls, milliseconds, by_tool = [], [], defaultdict(list)
    for query in queries:
        began = time.perf_counter()
        result = await client.call("search", query=query["query"], limit=LIMIT)
        milliseconds.append(1000 * (time.perf_counter() - began))
        found = re.findall(r"^t_(.+?)\(", result["content"][0]["text"], re.MULTILINE)
        recalls.append(statistics.mean(name in found for name in query["gold"]))
        for name in query["gold"]:
            by_tool[name].append(name in found)
    client.close()
    per_tool = statistics.mean(map(statistics.mean, by_tool.values()))
    print(f"recall@{LIMIT} on {len(queries):,} queries: {statistics.mean(recalls):.1%}; per tool {per_tool:.1%}")
    p95 = statistics.quantiles(milliseconds, n=20)[-1]
    print(f"latency: median {statistics.median(milliseconds):.1f} ms, p95 {p95:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="", help="as CODEMODE_SEARCH_MODEL; off measures keywords alone")
    options = parser.parse_args()
    queries = [json.loads(line) for line in (options.folder / "queries.jsonl").read_text().splitlines()]
    with Upstream() as upstream, server(CODEMODE_SEARCH_MODEL=options.model) as platform:
        upstream.tools, upstream.page_size = json.loads((options.folder / "tools.json").read_text()), 1000
        began = time.perf_counter()
        tenant = platform.tenant("search", [upstream.source(name="t", unannotated="read")])
        print(f"applying {len(upstream.tools):,} tools: {time.perf_counter() - began:.1f} s")
        asyncio.run(measure(tenant, queries))


if __name__ == "__main__":
    main()
