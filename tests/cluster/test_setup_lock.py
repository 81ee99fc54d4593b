"""A start that finds another process setting up the database."""

import fcntl
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tenants.postgres.base import SETUP_LOCK
from tests.support.platform import Platform
from tests.support.services import new_database

IMPATIENT_SERVER = """
import django, os
os.environ["DJANGO_SETTINGS_MODULE"] = "codemode_platform.settings"
django.setup()
from codemode_platform.cli import main
from codemode_platform.management import base
base.QUIET_WAIT_S, base.MAX_WAIT_S = 0, 0.3
main()
"""


@contextmanager
def setup_lock_of(node):
    if node.db.url:
        with node.db.connect() as holder:
            holder.execute("SELECT pg_advisory_lock(%s, 0)", [SETUP_LOCK])
            yield
    else:
        node.data.mkdir(exist_ok=True)
        with (node.data / "setup.lock").open("w") as holder:
            fcntl.flock(holder, fcntl.LOCK_EX)
            yield


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_start_says_why_it_waits_and_then_gives_up(tmp_path, postgres, database):
    node = Platform(tmp_path, DATABASE_URL=new_database(postgres.url) if database == "postgres" else "")
    command = [sys.executable, "-c", IMPATIENT_SERVER, "serve", "--port", str(node.port)]
    with setup_lock_of(node):
        done = subprocess.run(command, env=node.env, cwd=tmp_path, capture_output=True, text=True, timeout=20)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert done.stderr.count("Waiting for another process") == 1
    assert "Gave up after" in done.stderr
