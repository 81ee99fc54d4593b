import json
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import CommandError, CommandParser

from codemode_platform.management.base import PlatformCommand, find_tenant, wait_for_servers
from codemode_platform.management.progress_bar import progress_bars
from sandbox.rehearsal import rehearse
from tenants.callers import Caller
from tenants.catalog.search.model import model_warning
from tenants.catalog.search.vectors import embed_now
from tenants.models import Tenant
from tenants.scoping import tenant_scope
from tenants.tenantfile.applying import Report, apply_tenant
from tenants.tenantfile.reading import read_file

MAX_EXAMPLES = 10


class Command(PlatformCommand):
    help = "Make a tenant match a YAML or JSON file, all or nothing, and show what changed."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--tenant", help="the tenant to apply it to; a client's mcpServers file needs this")
        parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")

    def handle(self, *args: Any, **options: Any) -> None:
        file, dry_run = options["file"], options["dry_run"]
        try:
            with progress_bars():
                report = apply_tenant(read_file(file), file.parent, tenant=options["tenant"], dry_run=dry_run)
        except ValidationError as error:
            raise CommandError(
                "\n  ".join([f"{file} was not applied, and nothing changed:", *error.messages])
            ) from None
        for change in report.changes:
            self.stdout.write(change)
        for warning in report.warnings:
            self.stdout.write(f"! {warning}")
        if dry_run:
            self._rehearse(report)
        else:
            with progress_bars():
                embedded = embed_now(find_tenant(report.tenant).pk)
            if warning := model_warning():
                self.stdout.write(f"! {warning}")
            is_new = f"+ tenant {report.tenant}" in report.changes  # so no server holds an older copy
            if (report.changes or embedded) and not is_new:
                wait_for_servers()
        if not report.changes:
            self.stdout.write(f"Tenant {report.tenant} already matches the file.")
        elif dry_run:
            self.stdout.write("This was a dry run: nothing changed.")
        else:
            self.stdout.write(f"Tenant {report.tenant} now matches the file.")

    def _rehearse(self, report: Report) -> None:
        tenant = Tenant.objects.filter(slug=report.tenant).first()
        if tenant is None:
            return
        with tenant_scope(tenant.pk):
            for policy in report.policies:
                is_new = not tenant.policy_set.filter(name=policy.name).exists()
                found = rehearse(Caller.at_command_line(tenant.pk, tenant.slug), policy, report.effects, is_new=is_new)
                if found["calls"]:
                    self.stdout.write(
                        f"? Policy {policy.name}, on {found['calls']:,} recent calls: {found['different']:,} decided "
                        f"differently, {found['undecidable']:,} undecidable."
                    )
                for one in found["examples"][:MAX_EXAMPLES]:
                    arguments = json.dumps(json.loads(one["arguments"] or "null"))[:80]  # with no control characters
                    self.stdout.write(f"    {one['was']} -> {one['would_be']}: {one['tool']} {arguments}")
