from argparse import ArgumentTypeError
from datetime import UTC, datetime, timedelta
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import timezone

from codemode_platform.management.base import PlatformCommand, find_policy, find_tenant
from tenants.callers import Role
from tenants.models import Key, Policy
from tenants.scoping import tenant_scope

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _expiry(text: str) -> datetime:
    try:
        if text[-1:] in _UNITS:
            moment = timezone.now() + timedelta(**{_UNITS[text[-1]]: float(text[:-1])})
        else:
            moment = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise ArgumentTypeError("give a span, such as 90d or 12h, or a date, such as 2030-01-31") from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if moment <= timezone.now():
        raise ArgumentTypeError("that is in the past")
    return moment


class Command(PlatformCommand):
    help = "Create, list or revoke a tenant's keys."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="print a new key, which cannot be shown again")
        create.add_argument("tenant")
        create.add_argument("--name", default="", help="shown in the audit log")
        create.add_argument("--policy", default=Policy.DEFAULT_NAME, help="(default: %(default)s)")
        create.add_argument("--role", choices=Role.values, default=Role.AGENT.value, help="(default: %(default)s)")
        create.add_argument("--expires", type=_expiry, help="a span such as 90d, or a date in UTC (default: never)")
        actions.add_parser("list", help="list the keys, without their secrets").add_argument("tenant")
        revoke = actions.add_parser("revoke", help="end a key's access, within a second")
        revoke.add_argument("tenant")
        revoke.add_argument("key", help="its name, its prefix as listed, or the key itself")

    def handle(self, *args: Any, **options: Any) -> None:
        with tenant_scope(find_tenant(options["tenant"]).pk):
            if options["action"] == "create":
                policy = find_policy(options["policy"])
                secret = Key.issue(policy, name=options["name"], role=options["role"], expires_at=options["expires"])
                self.stdout.write(secret)
            elif options["action"] == "list":
                self._list()
            else:
                self._revoke(options["key"])

    def _list(self) -> None:
        rows = [("PREFIX", "NAME", "ROLE", "POLICY", "STATUS", "EXPIRES")]
        for key in Key.objects.select_related("policy"):
            expires = f"{key.expires_at:%Y-%m-%d %H:%M} UTC" if key.expires_at else "never"
            rows.append(
                (key.prefix, key.name or "-", key.role, key.policy.name if key.policy else "-", key.status, expires)
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            self.stdout.write("  ".join(map(str.ljust, row, widths)).rstrip())

    def _revoke(self, wanted: str) -> None:
        named = [
            key for key in Key.objects.all() if wanted in (key.prefix, str(key)) or key.digest == Key.digest_of(wanted)
        ]
        keys = [key for key in named if not key.revoked_at] or named[:1]
        if not keys:
            raise CommandError("The tenant has no such key. `codemode key list` shows the names and prefixes.")
        if len(keys) > 1:
            raise CommandError(f"Several keys have that name. Give a prefix: {', '.join(key.prefix for key in keys)}.")
        keys[0].revoke()
        self.stdout.write(f"Revoked {keys[0]}.")
