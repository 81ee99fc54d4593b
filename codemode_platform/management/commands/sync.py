import asyncio
from typing import Any

from django.core.management import CommandError, CommandParser

from codemode_platform.management.base import PlatformCommand, find_tenant, wait_for_servers
from codemode_platform.management.progress_bar import progress_bars
from tenants.catalog.search.vectors import embed_now
from tenants.resync import sync_source
from tenants.scoping import tenant_scope
from tenants.sources.base import CallError
from tenants.sync import ToolChanges
from tenants.tenantfile.applying import describe_changes
from tenants.validation import suggestion


class Command(PlatformCommand):
    help = "Read the tools of a tenant's sources again, now."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("tenant")
        parser.add_argument("source", nargs="?", help="(default: every enabled source)")

    def handle(self, *args: Any, **options: Any) -> None:
        tenant = find_tenant(options["tenant"])
        with tenant_scope(tenant.pk):
            names = list(tenant.source_set.filter(enabled=True).values_list("name", flat=True))
        if wanted := options["source"]:
            if wanted not in names:
                raise CommandError(f"The tenant has no enabled source {wanted}. {suggestion(wanted, names)}")
            names = [wanted]
        outcomes = asyncio.run(_sync_all(tenant.pk, names))
        for name, outcome in zip(names, outcomes, strict=True):
            if isinstance(outcome, ToolChanges):
                lines = describe_changes(outcome) or [f"Source {name} is unchanged."]
                self.stdout.write("\n".join([*lines, *(f"! {warning}" for warning in outcome.warnings)]))
        with progress_bars():
            embed_now(tenant.pk)
        wait_for_servers()
        if failures := [outcome.message for outcome in outcomes if isinstance(outcome, CallError)]:
            raise CommandError("\n".join(failures))


async def _sync_all(tenant_id: int, names: list[str]) -> list[ToolChanges | CallError]:
    return await asyncio.gather(*(sync_source(tenant_id, name) for name in names))
