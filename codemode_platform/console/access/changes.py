import json
from typing import Any

from django.db.models import QuerySet

from codemode_platform.console.pages import ListPage
from tenants.callers import Power
from tenants.models import Change
from tenants.scoping import every_tenant


class Changes(ListPage):
    power = Power.AUDIT
    title = "Changes"
    template_name = "console/access/changes.html"
    searched = ("actor_name", "kind", "name", "tenant_name")

    def rows(self) -> QuerySet[Change]:
        return Change.objects.order_by("-id")

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        context = super().get_context_data(**kwargs)
        context["changes"] = [(change, _differences(change)) for change in context["rows"]]
        return context


class AllChanges(Changes):
    power = Power.OPERATE
    title = "All changes"

    def rows(self) -> QuerySet[Change]:
        with every_tenant():  # the operator's page
            return super().rows()


def _differences(change: Change) -> list[tuple[str, str, str]]:
    return [
        (name.removeprefix("encrypted_").replace("_", " "), _shown(before), _shown(after))
        for name, (before, after) in change.fields.items()
        if _shown(before) or _shown(after)
    ]


def _shown(value: Any) -> str:
    if value in (None, [], {}):
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
