from argparse import ArgumentTypeError
from datetime import UTC, datetime, timedelta
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import timezone

from codemode_platform.management.base import PlatformCommand, find_tenant
from tenants.callers import OPERATOR, Caller, Role
from tenants.models import Key, OperatorKey, Policy
from tenants.scoping import tenant_scope
from tenants.services.keys import create_key, create_operator_key, revoke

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
    help = "Create, list or revoke a tenant's keys, or the operator's."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="print a new key, which cannot be shown again")
        listing = actions.add_parser("list", help="list the keys, without their secrets")
        revoking = actions.add_parser("revoke", help="end a key's access, within a second")
        for action in (create, listing, revoking):
            action.add_argument("tenant", nargs="?")
            action.add_argument(
                "--operator", action="store_true", help="in place of a tenant: keys to the whole REST API"
            )
        create.add_argument("--name", default="", help="shown in the audit log")
        create.add_argument("--policy", default=Policy.DEFAULT_NAME, help="(default: %(default)s)")
        create.add_argument("--role", choices=Role.values, default=Role.AGENT.value, help="(default: %(default)s)")
        create.add_argument("--expires", type=_expiry, help="a span such as 90d, or a date in UTC (default: never)")
        revoking.add_argument("key", help="its name, its prefix as listed, or the key itself")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["operator"] == bool(options["tenant"]):
            raise CommandError("Name a tenant, or give --operator.")
        caller = Caller.at_command_line(0 if options["operator"] else find_tenant(options["tenant"]).pk)
        with tenant_scope(caller.tenant_id):
            keys = OperatorKey.objects.all() if options["operator"] else Key.objects.select_related("policy")
            if options["action"] == "create":
                self.stdout.write(self._create(caller, options))
            elif options["action"] == "list":
                self._list(list(keys))
            else:
                self._revoke(caller, list(keys), options["key"])

    def _create(self, caller: Caller, options: dict[str, Any]) -> str:
        shared = {"name": options["name"], "expires_at": options["expires"]}
        if options["operator"]:
            return create_operator_key(caller, **shared)
        return create_key(caller, role=options["role"], policy=options["policy"], **shared)[1]

    def _list(self, keys: list[Key | OperatorKey]) -> None:
        rows = [("PREFIX", "NAME", "ROLE", "POLICY", "STATUS", "EXPIRES (UTC)", "LAST USED (UTC)")]
        for key in keys:
            role, policy = (key.role, key.policy) if isinstance(key, Key) else (OPERATOR, None)
            expires, used = (f"{at:%Y-%m-%d %H:%M}" if at else "never" for at in (key.expires_at, key.last_used_at))
            rows.append((key.prefix, key.name or "-", role, str(policy or "-"), key.status, expires, used))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            self.stdout.write("  ".join(map(str.ljust, row, widths)).rstrip())

    def _revoke(self, caller: Caller, keys: list[Key | OperatorKey], wanted: str) -> None:
        named = [key for key in keys if wanted in (key.prefix, str(key)) or key.digest == Key.digest_of(wanted)]
        keys = [key for key in named if not key.revoked_at] or named[:1]
        if not keys:
            raise CommandError("There is no such key. `codemode key list` shows the names and prefixes.")
        if len(keys) > 1:
            raise CommandError(f"Several keys have that name. Give a prefix: {', '.join(key.prefix for key in keys)}.")
        revoke(caller, keys[0])
        self.stdout.write(f"Revoked {keys[0]}.")
