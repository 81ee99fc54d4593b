"""Every route of the console and the API, with every method, as everyone."""

import itertools
import re

from tests.support.approvals import paused, pending
from tests.support.console import Session, member_session, operator_session
from tests.support.oauth import Flow
from tests.support.platform import http

ACTORS = ["anonymous", "outsider", "agent", "auditor", "admin", "operator"]

# The least that may use each route. The outsider is another tenant's admin, and the execution is none of theirs.
ROUTES = {
    "anonymous": """root admin:login admin:logout company-sign-in company-callback join api-schema api-docs
        oauth-resource oauth-server oauth-registration oauth-token oauth-revocation""",
    "outsider": "admin:index admin:password_change tenants oauth-authorization",
    "agent": """overview executions calls playground playground-tools tools tool approvals api-approval-list
        clients api-execution-list api-execution-export api-call-list api-call-export api-tool-list api-tool-detail
        connections connection connection-end connection-return""",
    "auditor": """execution call changes approval api-approval-detail
        api-execution-detail api-execution-call-list api-change-list api-statistics""",
    "admin": """execution-cancel sources source-add source source-edit source-sync source-enable source-disable
        source-delete policies policy-add policy-preview policy-suggestions policy policy-delete keys key-add key
        key-rotate key-revoke members invite invitation-withdraw member member-remove
        client-revoke approval-settings policy-rehearse tool-changes tool-changes-accept
        api-approval-approve api-approval-reject api-approval-settings api-policy-rehearse api-tool-change-list
        api-execution-cancel api-source-list api-source-detail api-source-disable api-source-enable api-source-sync
        api-source-test api-policy-list api-policy-detail api-key-list api-key-detail api-key-rotate api-member-list
        api-member-detail api-invitation-list api-invitation-detail""",
    "operator": """tenant-add tenant tenant-suspend tenant-delete member-add users user-add user operator-keys
        operator-key-add operator-key-revoke all-changes api-tenant-list api-tenant-detail guardrails api-guardrails""",
    "nobody": "api-not-found execution-resume",  # only its own caller resumes an execution
}
LEAST = {route: actor for actor, routes in ROUTES.items() for route in routes.split()}
LEAST_TO_CHANGE = {"tool": "admin", "approval": "admin", "api-tool-detail": "admin", "api-member-list": "operator"}
NAME_NO_ROW = (
    "tool",
    "api-tool-detail",
    "api-policy-rehearse",
    "oauth-resource",
)  # both tenants have the tool; any name can be rehearsed
# The operator's request would change what other tests' tenants may do. Tests with a server of their own make it.
BIND_EVERY_TENANT = ("guardrails", "api-guardrails")


def routes(patterns=None, namespace="", parameters=()):
    """Each route's name, parameters and methods."""
    from django.urls import get_resolver

    for entry in get_resolver().url_patterns if patterns is None else patterns:
        names = (*parameters, *entry.pattern.regex.groupindex)
        if hasattr(entry, "url_patterns"):
            yield from routes(entry.url_patterns, f"{entry.namespace}:" if entry.namespace else namespace, names)
        else:
            view = getattr(entry.callback, "view_class", None)
            offered = [m for m in ("get", "post") if hasattr(view, m) and m in view.http_method_names]
            methods = getattr(entry.callback, "actions", None) or offered
            yield f"{namespace}{entry.name}", names, [method for method in methods if method != "head"] or ["get"]


class World:
    """A tenant with one of everything, and someone in each role."""

    def __init__(self, platform, tenant, other, upstream):
        self.platform, self.tenant, self.other, self.upstream = platform, tenant, other, upstream
        roles = {role: (tenant, role) for role in ("agent", "auditor", "admin")} | {"outsider": (other, "admin")}
        self.sessions = {actor: member_session(*place) for actor, place in roles.items()}
        self.sessions |= {"anonymous": Session(platform), "operator": operator_session(platform)}
        self.keys = {actor: place.with_new_key("--role", role).key for actor, (place, role) in roles.items()}
        self.keys |= {"anonymous": "none", "operator": platform.command("key", "create", "--operator").strip()}
        tenant.execute("await callTool('data_aggregate_sum', {values: [1]})")
        [self.call] = tenant.rows("calls/")
        self.numbers = itertools.count()

    def create(self, collection, **values):
        address = f"{self.platform.url}/api/v1/tenants/{collection and self.tenant.slug + '/'}{collection}"
        created = http.post(address, json=values, headers={"Authorization": f"Bearer {self.keys['operator']}"})
        return created.raise_for_status().json()

    def request_approval(self):
        paused(self.tenant.execute("await callTool('data_filter_records', {values: [1], min: 0})"))
        return pending(self.tenant)[-1]["id"]

    def allow_client(self):
        """The admin's, which no lesser member may revoke."""
        Flow(self.tenant, self.sessions["admin"]).code()
        page = self.sessions["admin"].get(f"t/{self.tenant.slug}/clients/")
        return re.search(r"/clients/(\d+)/revoke/", page.text)[1]

    def subject(self, route):
        """What the route's address names, made anew, since the request may end it."""
        from django.contrib.auth.models import User

        from tenants.models import OperatorKey

        name = f"{self.tenant.slug}-{next(self.numbers)}"
        oauth = {"account": "member", "client_id": "c", "authorization_url": self.upstream.url}
        oauth["token_url"] = self.upstream.url
        makers = {
            "approval": self.request_approval,
            "call": lambda: self.call["id"],
            "execution": lambda: self.call["execution"],
            "source": lambda: self.create("sources/", **self.upstream.source(name=name))["name"],
            "connection": lambda: self.create("sources/", **self.upstream.source(name=name, oauth=oauth))["name"],
            "tool": lambda: "data_aggregate_sum",
            "policy": lambda: self.create("policies/", name=name)["name"],
            "key": lambda: self.create("keys/")["id"],
            "member": lambda: self.create("members/", user=User.objects.create_user(name).username)["id"],
            "client": self.allow_client,
            "oauth": lambda: "mcp",
            "invitation": lambda: self.create("invitations/")["id"],
            "join": lambda: self.create("invitations/")["link"].split("/")[-2],
            "user": lambda: User.objects.create_user(name).pk,
            "operator": lambda: OperatorKey.objects.create(digest=name).pk,
        }
        return makers[route.removeprefix("api-").split("-")[0]]()

    def address(self, route, parameters):
        from django.urls import reverse

        slug = self.tenant.slug
        if route == "api-tenant-detail":
            slug = self.create("", slug=f"{slug}-{next(self.numbers)}")["slug"]
        return reverse(route, args=[slug if name == "tenant" else self.subject(route) for name in parameters])

    def is_let_in(self, actor, method, path):
        if path.startswith("/api/"):
            headers, body = {"Authorization": f"Bearer {self.keys[actor]}"}, None if method == "get" else {}
            response = http.request(method, self.platform.url + path, headers=headers, json=body)
        else:
            would_change_the_actor = method == "post" and ("/logout/" in path or "/join/" in path)
            session = Session(self.platform) if would_change_the_actor else self.sessions[actor]
            response = (session.get if method == "get" else session.submit)(self.platform.url + path)
        assert response.status_code < 500 and response.status_code != 405, (actor, method, path)
        if actor == "outsider" and self.tenant.slug not in path and "/join/" not in path:
            assert not re.search(rf"\b{self.tenant.slug}\b", response.text), path
        return response.status_code not in (401, 403, 404) and "login/?next" not in response.headers.get("Location", "")


def test_every_route_lets_in_just_whom_it_should(platform, make_tenant, upstream):
    tenant = make_tenant(rules=[{"tools": "data_filter_records", "action": "approve"}])
    world = World(platform, tenant, make_tenant(), upstream)
    assert {route for route, _, _ in routes()} == LEAST.keys()
    wrong = []
    for route, parameters, methods in routes():
        for method in methods:
            least = LEAST[route] if method == "get" else LEAST_TO_CHANGE.get(route, LEAST[route])
            allowed = ACTORS[ACTORS.index(least) :] if least in ACTORS else []
            path = world.address(route, parameters)
            wrong += [(a, method, route) for a in ACTORS if a not in allowed and world.is_let_in(a, method, path)]
            smuggled = path.replace(f"/{world.tenant.slug}/", f"/{world.other.slug}/")  # an outsider's own address
            names_a_row = len(parameters) > 1 and route not in NAME_NO_ROW
            if (names_a_row or method == "get") and world.is_let_in("outsider", method, smuggled) and names_a_row:
                wrong.append(("smuggler", method, route))
            for actor in allowed if method == "get" or route not in BIND_EVERY_TENANT else []:
                if not world.is_let_in(actor, method, path if method == "get" else world.address(route, parameters)):
                    wrong.append((actor, method, route))
    assert wrong == []
