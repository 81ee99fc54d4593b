from typing import Any

from django.core.management import CommandParser

from codemode_platform.management.base import PlatformCommand, find_tenant
from tenants.tenantfile.exporting import export_tenant


class Command(PlatformCommand):
    help = "Print a tenant as a YAML file for `apply`. Credentials, keys and members are left out."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("tenant")

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(export_tenant(find_tenant(options["tenant"])))
