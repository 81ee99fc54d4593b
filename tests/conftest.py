"""Most tests share one real server. Each makes a tenant of its own on it."""

import itertools
import os

import django
import pytest

from tests.support.platform import Platform
from tests.support.upstream import Upstream

DATA = {"name": "data", "kind": "python", "toolset": "demo_data"}
_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def platform(tmp_path_factory):
    platform = Platform(tmp_path_factory.mktemp("platform"), CODEMODE_EGRESS_ALLOW="127.0.0.1/32")
    with platform.serving():
        # This process joins the server's database, so that its commands need not each start Python.
        os.environ.update(platform.env, DJANGO_SETTINGS_MODULE="codemode_platform.settings")
        django.setup()
        platform.runs_commands_in_process = True
        yield platform


@pytest.fixture
def own_platform(tmp_path):
    """For tests that stop the server, or need other settings. It is not yet serving."""
    return Platform(tmp_path, CODEMODE_EGRESS_ALLOW="127.0.0.1/32")


@pytest.fixture
def slug():
    return f"tenant-{next(_numbers)}"


@pytest.fixture
def make_tenant(platform):
    def make(*sources, limits=None, **policy):
        return platform.tenant(f"tenant-{next(_numbers)}", [DATA, *sources], limits=limits, **policy)

    return make


@pytest.fixture
def upstream():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture
def anyio_backend():
    return "asyncio"
