import json
import sys

import pytest

from tests.support.console import member_session
from tests.support.processes import eventually
from tests.support.upstream import READ, HttpReply, tool


def document(*operations, padding=""):
    paths = {f"/{name}": {"get": {"operationId": name, "responses": {}}} for name in operations}
    return json.dumps({"openapi": "3.0.3", "info": {"title": "Pets", "description": padding}, "paths": paths})


def names(api, query=""):
    return {row["name"] for row in api.rows(f"tools/{query}")}


def test_a_source_is_tested_added_synced_and_deleted(tenant, admin, upstream):
    settings = upstream.source(headers={"Authorization": "Bearer hunter22"})
    assert "add" in admin.ok("POST", "sources/up/test/", **settings)["tools"]
    admin.refused("POST", "sources/up/test/", 404)
    created = admin.ok("POST", "sources/", 201, **settings)
    assert (created["url"], created["has_credentials"]) == (upstream.url, True)
    assert created["tool_count"] == len(created["sync"]["added"]) == len(upstream.tools)
    assert eventually(lambda: not tenant.execute("callTool('up_add', {a: 1, b: 2})").result["isError"])
    changed = admin.ok("PATCH", "sources/up/", unannotated="write")
    assert (changed["unannotated"], changed["has_credentials"], changed["sync"]) == ("write", True, None)
    assert "hunter22" not in json.dumps([created, changed, admin.rows("sources/"), admin.rows("changes/")])

    upstream.tools.append(tool("fresh", READ))
    assert admin.ok("POST", "sources/up/sync/")["added"] == ["up_fresh"]
    admin.ok("DELETE", "sources/up/", 204)
    assert names(admin, "?source=up") == set()


def test_a_source_that_fails_says_why_and_loses_nothing(admin, upstream):
    def fail(message):
        raise HttpReply(403)

    admin.ok("POST", "sources/", 201, **upstream.source())
    upstream.hook = fail
    assert "403" in admin.refused("POST", "sources/", **upstream.source(name="second"))["message"]
    problem = admin.refused("POST", "sources/up/sync/")["message"]
    [_, source] = admin.rows("sources/")
    assert (source["problem"], source["tool_count"]) == (problem, len(upstream.tools))


def test_an_edit_does_not_undo_one_made_while_it_connected(admin, upstream):
    def edit_meanwhile(message):
        if message.get("method") == "initialize" and "/moved" in upstream.paths:
            admin.ok("PATCH", "sources/up/", unannotated="write")

    admin.ok("POST", "sources/", 201, **upstream.source())
    upstream.hook = edit_meanwhile
    assert "meanwhile" in admin.refused("PATCH", "sources/up/", url=f"{upstream.origin}/moved")["message"]
    source = admin.ok("GET", "sources/up/")
    assert (source["unannotated"], source["url"]) == ("write", upstream.url)


def test_a_document_is_uploaded_and_replaced(admin, upstream):
    settings = {"name": "pets", "kind": "openapi", "base_url": upstream.origin}
    assert "spec" in admin.refused("POST", "sources/", **settings, spec="pets.json")["fields"]
    files = {"document": ("pets.json", document("cats"))}
    created = admin.post("sources/", data={"settings": json.dumps(settings)}, files=files).json()
    assert (created["spec"], created["sync"]["added"]) == ("pets.json", ["pets_cats"])
    changed = admin.patch("sources/pets/", files={"document": ("pets.json", document("dogs", padding="x" * 3_000_000))})
    assert (changed.json()["sync"]["added"], changed.json()["sync"]["removed"]) == (["pets_dogs"], ["pets_cats"])
    assert admin.post("sources/", data=settings, files=files).json()["error"]["fields"].keys() == settings.keys()


def test_what_touches_the_host_is_the_operators_alone(tenant, admin, operator):
    assert operator.ok("GET", f"{tenant.slug}/sources/data/")["toolset"] == "demo_data"
    replies = [admin.rows("sources/"), admin.ok("PATCH", "sources/data/", unannotated="read"), admin.rows("changes/")]
    assert "demo_data" not in json.dumps(replies)
    admin.refused("PATCH", "sources/data/", 403, toolset="demo_support")
    admin.refused("POST", "sources/", 403, name="more", kind="python", toolset="demo_support")
    admin.refused("DELETE", "sources/data/", 403)


def test_agents_and_auditors_see_only_the_tools_that_they_can_run(make_tenant, upstream, api_of):
    tenant = make_tenant(upstream.source(), rules=[{"tools": "up_echo", "action": "deny"}])
    admin, agent, auditor = api_of(tenant, "admin"), api_of(tenant), api_of(tenant, "auditor")
    admin.ok("PATCH", "tools/up_add/", enabled=False)
    assert admin.ok("PATCH", "tools/up_bare/", effect_override="read")["effect"] == "read"
    assert names(agent) == names(auditor) == names(admin, "?policy=default")
    assert names(admin) - names(agent) == {"up_add", "up_echo", "up_wipe"}
    agent.refused("GET", "tools/up_echo/", 404)
    agent.refused("GET", "tools/?policy=default", 403)
    agent.refused("PATCH", "tools/up_save/", 403, effect_override="read")
    assert "up_save" in agent.ok("GET", "tools/up_save/")["signature"]
    assert names(agent, "?search=A RECORD") == {"up_save", "up_slow_save"}

    assert admin.ok("POST", "sources/up/disable/")["enabled"] is False
    assert names(agent, "?source=up") == set()
    admin.ok("POST", "sources/up/enable/")
    assert "up_save" in names(agent)


def test_only_the_operator_reads_why_a_source_on_the_host_fails(tenant, admin, operator):
    from tenants.models import Source

    command = [sys.executable, "-c", "exit('no /srv/private')"]
    Source._base_manager.filter(tenant__slug=tenant.slug).update(kind="stdio", config={"command": command})
    tenant.execute("return 1")  # the overview shows sources once something has run
    admin.refused("POST", "sources/data/test/", 403)
    replies = [admin.post("sources/data/sync/"), admin.get("sources/")]
    console = member_session(tenant, "admin")
    replies += [console.get(f"t/{tenant.slug}/{page}") for page in ("", "sources/", "sources/data/status/")]
    for reply in replies:
        assert "only the operator can see why" in reply.text and "/srv/private" not in reply.text
    assert "/srv/private" in operator.ok("GET", f"{tenant.slug}/sources/data/")["problem"]


def test_a_url_can_be_edited_around_its_secrets(admin, upstream):
    url = admin.ok("POST", "sources/", 201, **upstream.source(url=f"{upstream.url}?Key=hush1&sig=hush2"))["url"]
    admin.ok("PATCH", "sources/up/", url=f"{url}&v=2")
    assert "/mcp?Key=hush1&sig=hush2&v=2" in upstream.paths
    assert "hush" not in admin.get("sources/").text + admin.get("changes/").text
    admin.refused("PATCH", "sources/up/", 403, url=url + "&echo=${URL_UP_KEY}")
    with type(upstream)() as other:
        admin.refused("PATCH", "sources/up/", url=url.replace(upstream.url, other.url))
        assert not other.paths


@pytest.mark.parametrize("query", ["key=first", "key=first&key=third", "api-key=first&API_KEY=third"])
def test_urls_keep_each_of_their_secrets(tenant, query):
    from tenants.callers import Caller
    from tenants.models import Source, Tenant
    from tenants.services.source_drafts import draft_source

    urls = {"spec": f"https://docs.example/api.json?{query}", "base_url": "https://api.example/?key=second"}
    source = Source(tenant=Tenant.objects.get(slug=tenant.slug))
    config = draft_source(Caller.at_command_line(), source, {"name": "pets", "kind": "openapi", **urls}).spec().config
    assert {"spec": config.spec, "base_url": config.base_url} == urls


def test_null_removes_credentials(admin, upstream):
    admin.ok("POST", "sources/", 201, **upstream.source(headers={"X-Key": "hunter22"}))
    assert not admin.ok("PATCH", "sources/up/", headers=None)["has_credentials"]
