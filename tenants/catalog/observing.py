"""Learns the result types of tools that declare none, from a sample of their results.

Shapes live in the database and are read when a signature is asked for, so learning never reloads a catalog.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
from django.db import DatabaseError

from tenants.catalog import schemas, shapes
from tenants.catalog.tool import CatalogTool
from tenants.database import in_thread
from tenants.models import Tool
from tenants.scoping import tenant_scope
from tenants.tasks import spawn

FIRST_SAMPLES = 5
SAMPLE_EVERY = 500
MAX_SAMPLE_BYTES = 2**20
MAX_WAITING = 100  # samples, in the process
FRESH_SAMPLE_WAIT_S = 1

_THREAD = ThreadPoolExecutor(1, thread_name_prefix="observing")
_waiting: dict[asyncio.Task[None], CatalogTool] = {}


def observe(tool: CatalogTool, result: bytes) -> None:
    """Called with each result. It returns at once."""
    if tool.output_json or len(result) > MAX_SAMPLE_BYTES or len(_waiting) >= MAX_WAITING:
        return
    seen = next(tool.results_seen)
    if seen < FIRST_SAMPLES or seen % SAMPLE_EVERY == 0:
        task = spawn(in_thread(_learn, _THREAD)(tool, result))
        _waiting[task] = tool
        task.add_done_callback(_waiting.pop)


async def observed_schemas(tools: list[CatalogTool]) -> dict[str, str]:
    """As JSON, by the tool's name. The tools are of one tenant."""
    undeclared = [tool for tool in tools if not tool.output_json]
    if fresh := [task for task, tool in _waiting.items() if tool in undeclared]:
        await asyncio.wait(fresh, timeout=FRESH_SAMPLE_WAIT_S)
    return await in_thread(_read)(undeclared) if undeclared else {}


def _read(tools: list[CatalogTool]) -> dict[str, str]:
    with tenant_scope(tools[0].tenant_id), suppress(DatabaseError):
        return dict(Tool.objects.filter(name__in=[tool.name for tool in tools]).values_list("name", "observed_schema"))
    return {}


def _learn(tool: CatalogTool, result: bytes) -> None:
    public_words = shapes.words(" ".join([tool.name, tool.description, *schemas.parameters(tool.input_schema)]))
    with tenant_scope(tool.tenant_id), suppress(DatabaseError, msgspec.DecodeError):  # a lost sample does no harm
        shape = shapes.shape_of(msgspec.json.decode(result), public_words)
        row = Tool.objects.filter(name=tool.name)
        stored = row.values_list("observed_schema", flat=True).first()
        if stored:
            shape = shapes.merge(msgspec.json.decode(stored), shape)
        shapes.prune(shape)
        if not stored or shape != msgspec.json.decode(stored):
            # The filter keeps what another process has learned in the meantime.
            row.filter(observed_schema=stored or "").update(observed_schema=msgspec.json.encode(shape).decode())
