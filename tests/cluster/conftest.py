"""`make test-cluster` runs these. They start services of their own."""

from contextlib import ExitStack

import pytest

from tests.support.platform import Platform
from tests.support.services import Postgres, Redis, cluster_settings


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture
def make_node(tmp_path_factory, postgres, redis_server):
    """Nodes of one cluster, each with a data folder of its own. They are not yet serving."""
    shared = cluster_settings(postgres, redis_server)
    return lambda **env: Platform(tmp_path_factory.mktemp("node"), **(shared | env))


@pytest.fixture(scope="module")
def nodes_redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, postgres, nodes_redis):
    """Two that serve for a whole module."""
    shared = cluster_settings(postgres, nodes_redis)
    with ExitStack() as stack:
        yield [stack.enter_context(Platform(tmp_path_factory.mktemp("node"), **shared).serving()) for _ in range(2)]
