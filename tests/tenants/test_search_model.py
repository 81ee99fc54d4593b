"""Search with the default embedding model, and without it when it cannot be had."""

import socket
from contextlib import contextmanager

import pytest
from django.test import override_settings

from tests.support.platform import Platform
from tests.support.processes import eventually
from tests.support.upstream import READ, Upstream, tool
from tests.tenants.test_search import found

pytestmark = pytest.mark.slow

MODEL = "Xenova/all-MiniLM-L6-v2"
FORECAST = tool("forecast", READ, "Tomorrow's weather in a city")
REFUND = tool("refund", READ, "Return a payment to a customer")
TRANSLATE = tool("translate", READ, "Put a text into another language")


@pytest.fixture(scope="module")
def model_folder(platform):
    from tenants.catalog.search import model_files

    model_files.download(MODEL, 120)
    if not (files := model_files.find(MODEL)):
        pytest.skip(model_files.why_missing(MODEL))
    return files[1].parent


@pytest.fixture(scope="module")
def server(model_folder, tmp_path_factory):
    settings = {"CODEMODE_EGRESS_ALLOW": "127.0.0.1/32", "CODEMODE_SEARCH_MODEL": ""}
    with Platform(tmp_path_factory.mktemp("model"), **settings).serving() as server:
        yield server


@contextmanager
def embedding_counts():
    """How many tools each command in this thread set out to embed."""
    from tenants import progress

    counts = []
    with progress.reported_to(lambda step, done, total: counts.append(total) if done == total else None):
        yield counts


def test_tools_are_found_by_meaning_after_apply_and_after_a_sync_of_the_servers_own(server):
    with Upstream() as upstream:
        upstream.tools = [FORECAST, REFUND]
        tenant = server.tenant("meaning", [upstream.source()])
        assert found(tenant, "will it rain") == ["up_forecast"]
        assert found(tenant, "reimburse the buyer") == ["up_refund"]
        assert found(tenant, "I would like it if you could do this for me, " * 4 + "will it rain") == ["up_forecast"]
        assert found(tenant, "xqzzy plgh") == found(tenant, "giraffe") == []

        # As a sync leaves it.
        server.db.sql("UPDATE tenants_tool SET description = ? WHERE name = 'up_refund'", TRANSLATE["description"])
        server.db.sql("UPDATE tenants_tenant SET revision = ?, catalog_revision = ?", "1" * 32, "1" * 32)
        eventually(lambda: found(tenant, "english to french") == ["up_refund"], 30)


def test_only_what_changed_is_embedded_and_it_is_found_meanwhile(model_folder, make_tenant, upstream):
    from tenants.catalog.catalog import Catalog
    from tenants.catalog.search.indexer import Indexer
    from tenants.catalog.search.model import model_status
    from tenants.catalog.search.vectors import embed_now
    from tenants.models import Tenant
    from tenants.scoping import tenant_scope

    def ranked(query):
        with tenant_scope(row.pk):
            tools = list(Catalog.load(row).tools.values())
        return [tool.name for tool in Indexer.of(row.pk).build(tools).rank(query)]

    upstream.tools = [FORECAST, REFUND]
    tenant = make_tenant(upstream.source())
    row = Tenant.objects.get(slug=tenant.slug)
    with override_settings(CODEMODE_SEARCH_MODEL=model_folder), embedding_counts() as counts:
        assert (embed_now(row.pk), embed_now(row.pk)) == (5, 0)
        assert model_status().in_use
    upstream.tools = [FORECAST, REFUND | {"description": "Give money back"}, TRANSLATE]
    tenant.platform.command("sync", tenant.slug)
    with override_settings(CODEMODE_SEARCH_MODEL=model_folder):
        assert ranked("convert text to another language")[0] == "up_translate"
        assert "up_translate" not in ranked("english french")
        assert embed_now(row.pk) == 2
        assert ranked("english french")[0] == "up_translate"
    assert counts == [5]


def test_the_status_says_why_there_is_no_model(platform, tmp_path):
    from tenants.catalog.search.model import load_model, model_status

    assert not model_status().in_use and "is off" in model_status().problem
    with override_settings(CODEMODE_SEARCH_MODEL=tmp_path):
        assert load_model() is None and "needs a tokenizer.json" in model_status().problem
        for file in ("tokenizer.json", "model.onnx"):
            (tmp_path / file).write_text("not a model")
        assert load_model() is None and "cannot be loaded" in model_status().problem


def test_a_silent_hub_is_given_up_on_and_not_asked_again(own_platform, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        own_platform.env |= {
            "CODEMODE_SEARCH_MODEL": MODEL,
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        file = {"tenant": "offline", "sources": [{"name": "data", "kind": "python", "toolset": "demo_data"}]}
        assert "keywords alone" in own_platform.apply(file)
        hub.close()  # were it asked again, the reason would be another
        assert "the hub did not answer" in own_platform.apply(file)


def test_a_setting_that_names_no_model_stops_the_start(own_platform):
    assert "CODEMODE_SEARCH_MODEL must be" in own_platform.shell("key", CODEMODE_SEARCH_MODEL="no such").stderr
