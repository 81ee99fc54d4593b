"""The console's list of grants."""

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from codemode_platform.console.forms import Action
from codemode_platform.console.pages import ListPage
from codemode_platform.oauth import grants
from tenants.callers import Power
from tenants.models import ClientGrant


class Clients(ListPage):
    power = Power.USE
    title = "Clients"
    template_name = "console/oauth/clients.html"
    searched = ("client_name", "member__user__username")

    def rows(self) -> QuerySet[ClientGrant]:
        return grants.visible_grants(self.caller).order_by("-id")


class RevokeClient(Action):
    power = Power.USE

    def act(self) -> str:
        grant = get_object_or_404(grants.visible_grants(self.caller), pk=self.kwargs["id"])
        grants.revoke(self.caller, grant)
        return f"Revoked {grant}."

    def next_url(self) -> str:
        return self.url("clients")
