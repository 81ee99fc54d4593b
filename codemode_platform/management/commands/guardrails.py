from pathlib import Path
from typing import Any

import yaml
from django.core.management import CommandParser

from codemode_platform.management.base import PlatformCommand, wait_for_servers
from tenants.callers import Caller
from tenants.models import Guardrails
from tenants.services.fields import with_defaults
from tenants.services.governance import save_guardrails
from tenants.tenantfile.reading import read_file
from tenants.validation import shaped


class Command(PlatformCommand):
    help = "Print the rules and ceilings that bind every tenant, after making them match a file if one is given."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, nargs="?", help="YAML or JSON, as this command prints")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["file"]:
            values = shaped(read_file(options["file"]), dict[str, Any])
            if save_guardrails(Caller.at_command_line(), with_defaults(values, Guardrails.SETTINGS)):
                wait_for_servers()
        guardrails = Guardrails.current()
        values = {name: getattr(guardrails, name) for name in Guardrails.SETTINGS}
        self.stdout.write(yaml.safe_dump(values, sort_keys=False, allow_unicode=True))
