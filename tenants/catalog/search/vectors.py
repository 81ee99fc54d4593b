"""Keeps each tool's vector in its row."""

import os
import random
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TYPE_CHECKING

import msgspec
from django.db import transaction

from tenants import progress
from tenants.catalog.search.model import download_model, load_model
from tenants.catalog.search.texts import passage
from tenants.models import Tenant, Tool
from tenants.scoping import tenant_scope

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from tenants.catalog.search.encoder import Encoder

STORED_AS = "<f2"
TOOLS_PER_COMMIT = 64
MAX_THREADS = 4
DOWNLOAD_S = 30


def read_vectors(tenant_id: int, encoder: "Encoder", passages: Sequence[str]) -> "NDArray[np.float32]":
    """A row for each passage, of zeros if it has no vector yet."""
    import numpy as np  # slow to import, and of no use to a command when the model is off

    with tenant_scope(tenant_id):
        stored = dict(Tool.objects.order_by().values_list("embedding_key", "embedding"))
    zeros = np.zeros(encoder.dimensions, STORED_AS).tobytes()
    packed = b"".join(stored.get(encoder.key(text), zeros) for text in passages)
    return np.frombuffer(packed, STORED_AS).reshape(-1, encoder.dimensions).astype(np.float32)


def embed_now(tenant_id: int) -> int:
    """`embed_changed` for a command: at full speed, and fetching the model if need be."""
    download_model(DOWNLOAD_S)
    encoder = load_model()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as threads:
        return embed_changed(tenant_id, encoder, threads) if encoder else 0


def embed_changed(tenant_id: int, encoder: "Encoder", threads: Executor) -> int:
    """Embed and count the tools that lack this model's vector of their text. Call this outside a transaction."""
    with tenant_scope(tenant_id):
        changed = _changed(encoder)
        random.shuffle(changed)  # processes that do this at once then share the work, with no lock
        for start in range(0, len(changed), TOOLS_PER_COMMIT):
            progress.report("Embedding tools", start, len(changed))
            _embed(dict(changed[start : start + TOOLS_PER_COMMIT]), encoder, threads)
        if changed:
            progress.report("Embedding tools", len(changed), len(changed))
            Tenant.announce_change(tenant_id, catalog=True)
        return len(changed)


def _changed(encoder: "Encoder") -> list[tuple[int, str]]:
    rows = Tool.objects.order_by().values_list("pk", "embedding_key", "own_name", "description", "input_schema")
    texts = ((pk, key, passage(name, about, msgspec.json.decode(schema))) for pk, key, name, about, schema in rows)
    return [(pk, text) for pk, key, text in texts if key != encoder.key(text)]


def _embed(texts: dict[int, str], encoder: "Encoder", threads: Executor) -> None:
    keys = Tool.objects.filter(pk__in=texts).order_by().values_list("pk", "embedding_key")
    left = {pk: texts[pk] for pk, key in keys if key != encoder.key(texts[pk])}
    vectors = list(threads.map(encoder.embed, left.values()))
    with transaction.atomic():
        for (pk, text), vector in zip(left.items(), vectors, strict=True):
            packed = vector.astype(STORED_AS).tobytes()
            Tool.objects.filter(pk=pk).update(embedding=packed, embedding_key=encoder.key(text))
