"""Faults of a cluster of two nodes."""

import signal
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.support.counting import CountingUpstream
from tests.support.load import HANG_S, leaving_no_process, outcome_of, under_load
from tests.support.platform import Platform
from tests.support.processes import eventually
from tests.support.services import Postgres, Redis, cluster_settings

PAST_THE_LEASE_S = 14
WITHOUT_A_DATABASE = ["503", "busy", "upstream_unavailable"]


@pytest.fixture(scope="module")
def upstream():
    with CountingUpstream() as upstream:
        yield upstream


@pytest.fixture(scope="module")
def database():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="module")
def stack(database, redis, upstream):
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def tenants(tmp_path_factory, stack, database, redis, upstream):
    """One tenant, as each node serves it."""
    shared = cluster_settings(database, redis)
    nodes = [stack.enter_context(leaving_no_process(Platform(tmp_path_factory.mktemp("node"), **shared))) for _ in "ab"]
    tenant = nodes[0].tenant("acme", [upstream.source()], timeout_ms=90_000, executions_per_minute=100_000)
    return tenant, replace(tenant, platform=nodes[1])


def test_a_node_is_killed(tenants, upstream, stack):
    survivor, victim = tenants
    with under_load(upstream, *tenants, may_fail_with=["disconnected"]) as load:
        (kept, kept_outcome), (lost, lost_outcome) = map(load.start_slow_write, tenants)
        victim.platform.process.kill()
        assert lost_outcome.result() == (None, "disconnected")
        load.await_answers(survivor)
        stack.enter_context(leaving_no_process(victim.platform))
        eventually(lambda: survivor.rows("executions/?status=interrupted"), 20)
        upstream.answer(kept)
        assert kept_outcome.result() == (kept, "ok")
    assert (load.calls[lost]["status"], load.endings[lost]) == ("unknown", "interrupted")


def test_redis_is_killed(tenants, upstream, redis):
    with under_load(upstream, *tenants) as load:
        redis.kill()
        load.await_answers()
        redis.start()


def test_redis_freezes(tenants, upstream, redis):
    with under_load(upstream, *tenants) as load:
        redis.signal(signal.SIGSTOP)
        try:
            load.await_answers()
        finally:
            redis.signal(signal.SIGCONT)


def test_postgres_is_killed(tenants, upstream, database):
    with under_load(upstream, *tenants, may_fail_with=WITHOUT_A_DATABASE) as load:
        name, outcome = load.start_slow_write(tenants[0])
        database.kill()
        try:
            upstream.answer(name)
            assert outcome.result() == (None, "busy")
            eventually(lambda: load.failures["503"] > 6)
            assert tenants[1].get("executions/").status_code == 503
        finally:
            database.start()
    assert (load.calls[name]["status"], load.endings[name]) == ("ok", "succeeded")


def test_postgres_freezes_for_longer_than_a_lease(tenants, upstream, database):
    first, late = tenants
    interrupted = first.rows("executions/?status=interrupted")
    with under_load(upstream, *tenants, may_fail_with=WITHOUT_A_DATABASE) as load:
        name, _ = load.start_slow_write(late)
        withheld, outcome = load.start_slow_write(first)
        database.signal(signal.SIGSTOP)
        thaw_at = time.monotonic() + PAST_THE_LEASE_S
        try:
            upstream.answer(withheld)
            assert outcome.result(HANG_S) == (None, "busy")
            assert outcome_of(first, "1") == (None, "503")
            time.sleep(max(0, thaw_at - time.monotonic()))
            late.platform.process.send_signal(signal.SIGSTOP)  # so that the other node is surely back first
        finally:
            database.signal(signal.SIGCONT)
        try:
            load.await_answers(first)
            time.sleep(2.5)  # a heartbeat
            assert first.rows("executions/?status=interrupted") == interrupted
        finally:
            late.platform.process.send_signal(signal.SIGCONT)
        upstream.answer(name)
    assert (load.calls[withheld]["status"], load.endings[withheld]) == ("ok", "succeeded")
    assert load.calls[name]["status"] == "ok"
    assert first.rows("executions/?status=interrupted") == interrupted
