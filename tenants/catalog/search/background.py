"""A server's own embedding: of whatever changed a catalog and left its vectors behind."""

import logging
import os
import sys
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import DatabaseError, connection

from tenants.catalog.search.model import download_model, load_model, loaded_model, model_warning
from tenants.catalog.search.vectors import embed_changed
from tenants.models import Tenant

if TYPE_CHECKING:
    from tenants.catalog.search.encoder import Encoder

logger = logging.getLogger(__name__)

POLL_S = 1
LOOK_FOR_MODEL_S = 5
DOWNLOAD_S = 600
NICENESS = 10  # any lower a priority, and the thread could be kept waiting while it holds the GIL


@contextmanager
def embedding_in_background() -> Iterator[None]:
    stopping = threading.Event()
    threads = ThreadPoolExecutor(1, thread_name_prefix="embedding", initializer=_lower_priority)
    if settings.CODEMODE_SEARCH_MODEL:
        # The exit need not wait for a download, but would crash a thread that is inside ONNX Runtime.
        threading.Thread(target=_download, args=(stopping,), name="model", daemon=True).start()
        threading.Thread(target=_follow_catalogs, args=(threads, stopping), name="vectors").start()
    try:
        yield
    finally:
        stopping.set()
        threads.shutdown(wait=False, cancel_futures=True)


def _download(stopping: threading.Event) -> None:
    while not loaded_model() and not stopping.is_set():
        download_model(DOWNLOAD_S)
        stopping.wait(LOOK_FOR_MODEL_S)


def _follow_catalogs(threads: Executor, stopping: threading.Event) -> None:
    encoder = _wait_for_model(stopping)
    seen: dict[int, uuid.UUID] = {}
    while encoder and not stopping.wait(POLL_S):
        try:
            for tenant_id, revision in Tenant.objects.values_list("pk", "catalog_revision"):
                if seen.get(tenant_id) != revision and not stopping.is_set():
                    _embed(tenant_id, encoder, threads, stopping)
                    seen[tenant_id] = revision
        except DatabaseError:
            connection.close()  # the next round tries again, on a new one


def _wait_for_model(stopping: threading.Event) -> "Encoder | None":
    warning = ""
    while not (encoder := load_model()):
        if warning != (warning := model_warning()):
            logger.warning(warning)
        if stopping.wait(LOOK_FOR_MODEL_S):
            break
    return encoder


def _embed(tenant_id: int, encoder: "Encoder", threads: Executor, stopping: threading.Event) -> None:
    try:
        embed_changed(tenant_id, encoder, threads)
    except DatabaseError:
        raise
    except Exception:  # one tenant's tools must not end the embedding of all
        if not stopping.is_set():
            logger.exception("The tools of tenant %s could not be embedded", tenant_id)


def _lower_priority() -> None:
    if sys.platform == "linux":  # elsewhere a priority belongs to the whole process
        with suppress(OSError):
            os.nice(NICENESS)
