"""The checks of `codemode doctor`. Each tries the real thing, and says what to do if it does not work."""

import asyncio
import os
import shutil
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec
import redis
from django.conf import settings
from django.db import Error, connection, transaction

from codemode_platform.management.base import count_pending_migrations
from sandbox.pool.errors import SandboxUnavailable
from sandbox.pool.forks import EngineRefused, ForkServer
from sandbox.pool.worker import Shape
from sandbox.worker.protocol import Frame, Kind, Returned, Run, pack
from tenants.catalog.search.model import load_model, model_status
from tenants.encryption import DecryptionError
from tenants.models import Source, Tenant
from tenants.scoping import every_tenant
from tenants.sources.base import CallError
from tenants.sources.config import SourceSpec
from tenants.sync import fetch_tools_once

ANSWER_WITHIN_S = 5
SCRIPT_WITHIN_S = 20
SOURCES_AT_ONCE = 16
LITTLE_DISK_BYTES = 200 * 2**20


class Finding(NamedTuple):
    verdict: Literal["ok", "warn", "FAIL"]
    subject: str
    text: str
    cure: str = ""


def check_engines() -> Iterator[Finding]:
    for engine in ("native", "wasm"):
        subject = f"Engine {engine}"
        try:
            asyncio.run(_run_a_script(engine))
        except (SandboxUnavailable, OSError) as error:
            if engine == "native" and isinstance(error, EngineRefused):
                cure = "Scripts run on wasm instead, more slowly. The jail needs Linux, libseccomp and leave to use it."
                yield Finding("warn", subject, f"There is no jail: {error}.", cure)
            else:
                cure = "Reinstall Codemode, and check the limits on this user's processes and memory."
                yield Finding("FAIL", subject, f"No script ran: {error}.", cure)
        else:
            yield Finding("ok", subject, "A script ran in the jail." if engine == "native" else "A script ran.")


class _Answer:
    """Listens to a worker for the end of one script."""

    kept_bytes = 0

    def __init__(self) -> None:
        self.texts: asyncio.Queue[str] = asyncio.Queue()

    def frame_received(self, frame: Frame) -> None:
        if frame.kind == Kind.RETURNED:
            self.texts.put_nowait(msgspec.json.decode(frame.body, type=Returned).text)
        elif frame.kind == Kind.FAILED:
            self.texts.put_nowait(f"it failed with {frame.body.decode(errors='replace')}")

    def worker_lost(self, reason: str) -> None:
        self.texts.put_nowait(f"the worker was lost, as {reason}")

    def worker_evicted(self) -> None:
        """Nothing governs this worker."""


async def _run_a_script(engine: str) -> None:
    """Without an executor, so that it needs no database and leaves no row."""
    server = await ForkServer.start(engine)
    try:
        worker = await server.fork(Shape(engine, 32), lambda: None)
        worker.listener = answer = _Answer()
        run = Run("return 6 * await 7", os.urandom(16).hex(), 1000)
        worker.send(pack(Kind.RUN, body=msgspec.json.encode(run)))
        if (text := await asyncio.wait_for(answer.texts.get(), SCRIPT_WITHIN_S)) != "42":
            raise SandboxUnavailable(text)
    except TimeoutError:
        raise SandboxUnavailable(f"the worker did not answer in {SCRIPT_WITHIN_S} s") from None
    finally:
        server.close()


def check_database() -> Finding:
    try:
        if pending := count_pending_migrations():
            text = f"{connection.display_name} answers, but lacks {pending} migrations."
            return Finding("warn", "Database", text, "`codemode serve` applies them as it starts.")
        with transaction.atomic():
            Tenant.objects.filter(pk=0).update(suspended=False)  # matches no row, but needs the right to write
    except Error as error:
        cure = "Check DATABASE_URL and that its server runs; for SQLite, the file in CODEMODE_DATA_DIR."
        return Finding("FAIL", "Database", _unusable(error), cure)
    return Finding("ok", "Database", f"{connection.display_name} is up to date and can be written.")


def check_disk() -> Finding:
    free = shutil.disk_usage(settings.CODEMODE_DATA_DIR).free
    text = f"{settings.CODEMODE_DATA_DIR} has {free >> 20:,} MiB free."
    if free < LITTLE_DISK_BYTES:
        return Finding("warn", "Data folder", text, "Free some space, or set the tenants' retention_days.")
    return Finding("ok", "Data folder", text)


def check_redis() -> Finding:
    if not (url := settings.REDIS_URL):
        return Finding("ok", "Redis", "REDIS_URL is not set, and one process needs none.")
    try:
        with redis.Redis.from_url(
            url, socket_connect_timeout=ANSWER_WITHIN_S, socket_timeout=ANSWER_WITHIN_S
        ) as client:
            client.set("codemode:doctor", 1, px=1000)  # a replica, or a full server, would still answer a ping
    except (redis.RedisError, ValueError) as error:
        return Finding("FAIL", "Redis", _unusable(error), "Check REDIS_URL, and that its server runs.")
    return Finding("ok", "Redis", "It answers and can be written.")


def check_search_model() -> Finding:
    if settings.CODEMODE_SEARCH_MODEL is None:
        return Finding("ok", "Search model", "It is off, so search goes by keywords alone.")
    if load_model():
        return Finding("ok", "Search model", f"{model_status().name} loads.")
    is_download = isinstance(settings.CODEMODE_SEARCH_MODEL, str)
    cure = "Search goes by keywords meanwhile. Set CODEMODE_SEARCH_MODEL to a folder with the model, or to off"
    cure += "; or let `codemode serve` reach the hub." if is_download else "."
    return Finding("warn" if is_download else "FAIL", "Search model", model_status().problem, cure)


def check_sources() -> Iterator[Finding]:
    """Lists each one's tools, and stores nothing of the answer."""
    with every_tenant():  # the operator checks the whole installation
        sources = list(Source.objects.filter(enabled=True).select_related("tenant").order_by("tenant__slug", "name"))
    for start in range(0, len(sources), SOURCES_AT_ONCE):
        readable = []
        for source in sources[start : start + SOURCES_AT_ONCE]:
            subject = f"Source {source.tenant.slug}/{source.name}"
            try:
                with every_tenant():
                    readable.append((subject, source.spec(), source.document()))
            except DecryptionError:
                cure = "Restore the earlier CODEMODE_SECRET_KEY, or give the credentials again."
                yield Finding("FAIL", subject, "Its credentials cannot be decrypted.", cure)
        yield from asyncio.run(_ask_all(readable))


async def _ask_all(sources: list[tuple[str, SourceSpec, bytes | None]]) -> list[Finding]:
    return await asyncio.gather(*(_ask(*source) for source in sources))


async def _ask(subject: str, spec: SourceSpec, document: bytes | None) -> Finding:
    answer = await fetch_tools_once(spec, document)
    if not isinstance(answer, CallError):
        return Finding("ok", subject, f"It lists {len(answer.tools)} tools.")
    if answer.code == "authorization_required":
        return Finding("warn", subject, answer.message, "Connect an account to it in the console.")
    return Finding("FAIL", subject, answer.message, "Mend that, correct its settings, or disable it in the console.")


def _unusable(error: Exception) -> str:
    return f"It cannot be used: {str(error).strip().splitlines()[0].rstrip('.')}."
