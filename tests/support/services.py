"""PostgreSQL and Redis of the tests' own, on loopback. Each can be killed and started again."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg
import redis

from tests.support.processes import descendants, eventually, free_port


def program(name):
    """Debian keeps servers off the PATH."""
    folders = [os.environ["PATH"], "/usr/sbin", *sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))[::-1]]
    found = shutil.which(name, path=os.pathsep.join(folders))
    assert found, f"{name} is not installed"
    return found


class Service:
    user = None

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="codemode-test-"))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command(), cwd=self.folder, user=self.user, stdout=log, stderr=log)
        eventually(lambda: self.process.poll() is not None or self.answers(), 30)
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def signal(self, number):
        """To all of its processes."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)  # so that it starts no more of them
            family = [*descendants(self.process.pid), self.process.pid]
            for pid in family:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
            if number == signal.SIGKILL:
                self.process.wait()
                eventually(lambda: not set(family) & set(descendants(0)))

    def kill(self):
        self.signal(signal.SIGKILL)


class Postgres(Service):
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def __init__(self):
        super().__init__()
        self.url = f"postgresql://codemode@127.0.0.1:{self.port}"
        if self.user:
            shutil.chown(self.folder, self.user)
        command = [program("initdb"), "-D", "data", "-U", "codemode", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def command(self):
        # A killed process loses nothing without fsync, as the kernel has its writes. No shared memory outlives it.
        settings = ["fsync=off", "max_connections=400", "dynamic_shared_memory_type=mmap", "unix_socket_directories="]
        options = (f"--{setting}" for setting in settings)
        return [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), *options]

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(f"{self.url}/postgres"):
            return True
        return False


def new_database(server_url, template="template1"):
    """Its DATABASE_URL."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    return f"{server_url}/{name}"


class Redis(Service):
    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def answers(self):
        with suppress(redis.RedisError), redis.Redis.from_url(self.url, retry=None) as client:
            return super().answers() and client.ping()
        return False


def cluster_settings(postgres, redis):
    """What the nodes of one new cluster share."""
    return {
        "DATABASE_URL": new_database(postgres.url),
        "REDIS_URL": redis.url,
        "CODEMODE_SECRET_KEY": "the secret key of a test cluster, long enough",
        "CODEMODE_EGRESS_ALLOW": "127.0.0.1/32",
    }
