"""Runs the command in its arguments with CODEMODE_TEST_POSTGRES set to a server that lasts as long."""

import os
import subprocess
import sys

from tests.support.services import Postgres

if __name__ == "__main__":
    with Postgres() as server:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"CODEMODE_TEST_POSTGRES": server.url}))
