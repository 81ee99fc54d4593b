import pytest

from tests.worker.driver import ForkServer


@pytest.fixture(scope="session", params=["native", "wasm"])
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def fork_server(engine):
    with ForkServer(engine) as server:
        assert server.greeting == "\n"
        yield server


@pytest.fixture
def worker(fork_server):
    with fork_server.fork() as worker:
        yield worker


@pytest.fixture
def run(worker):
    return worker.run
