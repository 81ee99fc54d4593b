"""The `codemode` command, which is also manage.py."""

import os
import sys
from importlib.metadata import version

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

USAGE = """\
usage: codemode COMMAND [--help]

  serve       Migrate the database, then serve MCP, the console and the REST API
  apply       Make a tenant match a YAML or JSON file
  sync        Read the tools of a tenant's sources again
  export      Print a tenant as a file for `apply`
  key         Create, list or revoke a tenant's keys
  run         Run one script as a tenant, and print its result
  guardrails  Show or set the rules and ceilings that bind every tenant
  doctor      Check the jail, the database, Redis, the search model and every source
  backup      Copy the SQLite database to a file
  movedata    Copy the SQLite database into an empty PostgreSQL database
  rekey       Move the database to a new secret key

`codemode help` also lists Django's commands, such as changepassword."""


def main() -> None:
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print(USAGE)
        return
    if sys.argv[1:] == ["--version"]:
        print(version("codemode-platform"))
        return
    os.environ["DJANGO_SETTINGS_MODULE"] = "codemode_platform.settings"
    try:
        # Django would postpone a bad setting's error, and then call the command unknown.
        import codemode_platform.settings  # noqa: F401
    except ImproperlyConfigured as error:
        sys.exit(f"codemode: {error}")
    execute_from_command_line(["codemode", *sys.argv[1:]])
