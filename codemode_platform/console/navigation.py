"""The sidebar and the tenant switcher."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.http import HttpRequest
from django.urls import reverse

from codemode_platform.console.approvals.rows import pending_requests
from tenants.callers import Caller, Power
from tenants.identity import tenants_of
from tenants.scoping import tenant_scope

MAX_SWITCHER_TENANTS = 12


class Entry(NamedTuple):
    title: str
    icon: str
    route: str
    power: Power
    badge: Callable[[Caller], int] | None = None


def _pending_count(caller: Caller) -> int:
    with tenant_scope(caller.tenant_id):  # an error's page is drawn outside the scope
        return pending_requests(caller).count()


TENANT_MENU = {
    "Activity": [
        Entry("Overview", "monitoring", "overview", Power.USE),
        Entry("History", "history", "executions", Power.USE),
        Entry("Approvals", "approval", "approvals", Power.USE, _pending_count),
        Entry("Playground", "terminal", "playground", Power.USE),
    ],
    "Catalog": [
        Entry("Sources", "hub", "sources", Power.ADMINISTER),
        Entry("Tools", "build", "tools", Power.USE),
        Entry("Connections", "link", "connections", Power.USE),
        Entry("Changed tools", "difference", "tool-changes", Power.ADMINISTER),
    ],
    "Access": [
        Entry("Policies", "policy", "policies", Power.ADMINISTER),
        Entry("Keys", "key", "keys", Power.ADMINISTER),
        Entry("Clients", "devices", "clients", Power.USE),
        Entry("Members", "group", "members", Power.ADMINISTER),
        Entry("Changes", "edit_note", "changes", Power.AUDIT),
        Entry("Limits", "tune", "tenant", Power.OPERATE),
    ],
}
OPERATOR_MENU = [
    Entry("Tenants", "apartment", "tenants", Power.OPERATE),
    Entry("Guardrails", "shield", "guardrails", Power.OPERATE),
    Entry("Users", "person", "users", Power.OPERATE),
    Entry("Operator keys", "vpn_key", "operator-keys", Power.OPERATE),
    Entry("All changes", "manage_history", "all-changes", Power.OPERATE),
]


def frame(request: HttpRequest, caller: Caller | None) -> dict[str, Any]:
    """What Unfold's templates draw around a page."""
    user = request.user
    if not isinstance(user, User):
        return {}
    groups = []
    if caller and caller.tenant:
        for title, entries in TENANT_MENU.items():
            groups.append(_group(title, [entry for entry in entries if caller.can(entry.power)], caller))
    if user.is_superuser:
        groups.append(_group("Operator", OPERATOR_MENU))
    items = [item for group in groups for item in group["items"] if request.path.startswith(item["link"])]
    if items:
        max(items, key=lambda item: len(item["link"]))["active"] = True
    slugs = tenants_of(user).values_list("slug", flat=True)[:MAX_SWITCHER_TENANTS]
    switcher = [{"title": slug, "link": reverse("overview", args=[slug])} for slug in slugs]
    return {
        "sidebar_navigation": groups or [_group("", [Entry("Tenants", "apartment", "tenants", Power.USE)])],
        "site_dropdown": [*switcher, {"title": "All tenants", "icon": "apps", "link": reverse("tenants")}],
        "site_subheader": caller.tenant if caller else "",
    }


def _group(title: str, entries: list[Entry], caller: Caller | None = None) -> dict[str, Any]:
    """With a caller, the entries are pages of its tenant."""
    items = [
        {
            "title": entry.title,
            "icon": entry.icon,
            "link": reverse(entry.route, args=[caller.tenant] if caller else []),
            "badge": caller and entry.badge and entry.badge(caller),
            "badge_variant": "warning",
            "has_permission": True,
        }
        for entry in entries
    ]
    return {"title": title, "items": items}
