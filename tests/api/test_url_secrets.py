"""Secrets in the path of a source's address."""

import json
import re

import pytest
import yaml

from tests.support.processes import eventually
from tests.support.upstream import HttpReply, LoopbackServer, QuietHandler

SECRET = "Zm9vYmFyLTEyMzQ1Njc4OTA6c2VjcmV0"


def test_a_secret_in_a_path_is_sent_and_never_shown(platform, tenant, admin, upstream):
    def refuse(message):
        error = {"code": -32000, "message": f"Nothing at /api/s/{SECRET}/mcp"}
        reply = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "error": error})
        raise HttpReply(200, {"Content-Type": "application/json"}, reply.encode())

    url = admin.ok("POST", "sources/", 201, **upstream.source(url=f"{upstream.origin}/api/s/{SECRET}/mcp"))["url"]
    assert url == upstream.origin + "/api/s/${URL_UP_SECRET}/mcp"
    exported = platform.command("export", tenant.slug)
    assert "already matches" in platform.apply(yaml.safe_load(exported))
    assert "already matches" in platform.apply(yaml.safe_load(exported.replace("${URL_UP_SECRET}", SECRET)))
    eventually(lambda: "up_echo" in tenant.call("search", query="echo").text)
    assert "[redacted]" in tenant.execute(f"callTool('up_echo', {{text: '{SECRET[:9]}' + '{SECRET[9:]}'}})").text
    assert set(upstream.paths) == {f"/api/s/{SECRET}/mcp"}
    upstream.hook = refuse
    assert "/api/s/[redacted]/mcp" in admin.refused("POST", "sources/up/sync/")["message"]
    assert SECRET not in exported + json.dumps([admin.rows("sources/"), admin.rows("changes/")])
    assert SECRET not in str(platform.db.sql("SELECT * FROM tenants_source"))


def test_beside_another_credential_a_random_segment_is_an_id(tenant, admin, upstream):
    site = "0b9c6d52-1111-4222-8333-444455556666"
    url, headers = f"{upstream.origin}/{site}/key/{SECRET}/mcp", {"Authorization": "Bearer open-sesame"}
    shown = admin.ok("POST", "sources/", 201, **upstream.source(url=url, headers=headers))["url"]
    assert shown == url.replace(SECRET, "${URL_UP_SECRET}")
    eventually(lambda: "up_echo" in tenant.call("search", query="echo").text)
    assert site in tenant.execute(f"callTool('up_echo', {{text: '{site}'}})").text
    assert admin.ok("PATCH", "sources/up/", unannotated="write")["url"] == shown
    assert site not in admin.ok("PATCH", "sources/up/", headers={})["url"]
    assert set(upstream.paths) == {f"/{site}/key/{SECRET}/mcp"}


def test_a_path_is_edited_around_its_secret_which_goes_nowhere_else(admin, upstream):
    url = admin.ok("POST", "sources/", 201, **upstream.source(url=f"{upstream.origin}/{SECRET}/mcp"))["url"]
    admin.ok("PATCH", "sources/up/", url=url.replace("/mcp", "/v2/mcp"))
    assert f"/{SECRET}/v2/mcp" in upstream.paths
    admin.refused("PATCH", "sources/up/", 403, url=url + "?echo=${URL_UP_SECRET}")
    assert "whoever signs in" in admin.refused("PATCH", "sources/up/", oauth={"account": "member"})["message"]
    with type(upstream)() as other:
        refusal = admin.refused("PATCH", "sources/up/", url=url.replace(upstream.origin, other.origin))
        assert "now points somewhere else" in refusal["message"] and not other.paths


def test_a_path_that_was_stored_in_the_clear_works_and_is_hidden_by_its_next_save(tenant, admin, upstream):
    from tenants.models import Source

    admin.ok("POST", "sources/", 201, **upstream.source())
    row = Source._base_manager.filter(tenant__slug=tenant.slug, name="up")
    row.update(config={"url": f"{upstream.origin}/{SECRET}/mcp"})
    admin.ok("POST", "sources/up/sync/")
    assert f"/{SECRET}/mcp" in upstream.paths
    admin.ok("PATCH", "sources/up/", unannotated="write")
    assert SECRET not in admin.get("sources/").text + admin.get("changes/").text


def test_an_api_is_called_beside_a_document_whose_path_is_secret(platform, tenant, admin):
    class Handler(QuietHandler):
        def do_GET(self):
            paths = {"/cats": {"get": {"operationId": "cats"}}}
            document = {"openapi": "3.1.0", "info": {"title": "Pets"}, "servers": [{"url": "v1"}], "paths": paths}
            answers = {f"/{SECRET}/api.json": document, f"/{SECRET}/v1/cats": ["Tom"]}
            self.reply(200, {"Content-Type": "application/json"}, json.dumps(answers.get(self.path)).encode())

    with LoopbackServer(Handler) as api:
        admin.ok("POST", "sources/", 201, name="pets", kind="openapi", spec=f"{api.origin}/{SECRET}/api.json")
        eventually(lambda: "pets_cats" in tenant.call("search", query="cats").text)
        assert tenant.execute("callTool('pets_cats')").value == ["Tom"]
    assert SECRET not in str(platform.db.sql("SELECT route FROM tenants_tool"))


def test_a_document_cannot_name_a_secret_to_have_it_sent(admin):
    class Handler(QuietHandler):
        def do_GET(self):
            paths = {"/cats/${spec_key_0}": {"get": {"operationId": "cats"}}}
            self.reply(200, {}, json.dumps({"openapi": "3.1.0", "info": {"title": "Pets"}, "paths": paths}).encode())

    with LoopbackServer(Handler) as api:
        source = {"name": "pets", "kind": "openapi", "spec": f"{api.origin}/{SECRET}/api.json"}
        assert "stands for a secret" in admin.refused("POST", "sources/", **source)["message"]


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("/v3", None),
        ("/t/acme/mcp", None),
        ("/s/salesforce/mcp", None),
        ("/customer-support-tools-v2/2024-01-01-preview/v1beta1/getCustomerOrders", None),
        ("/client/v4/accounts/023e105f4ecef8ad9ca31a8372d0c353/mcp", None),
        ("/tmf-api/productCatalogManagement/TMF620-ProductCatalog-v4.0.0.swagger.json", None),
        ("/OrderServiceV2/elasticloadbalancingv2/dynamics365finance/apis__networking.k8s.io__v1beta1_openapi", None),
        ("/acme/specs/-/raw/0a1b2c3d4e5f60718293a4b5c6d7e8f901234567/mcp", None),
        ("/0a1b2c3d4e5f60718293a4b5c6d7e8f901234567/mcp", "/*/mcp"),
        ("/customer-support-knowledge-server-023e105f4ecef8ad/mcp", "/*/mcp"),
        ("/api/s/open-sesame/mcp", "/api/s/*/mcp"),
        ("/u/0b9c6d52-1111-4222-8333-444455556666/sse?v=2", "/u/*/sse?v=2"),
        ("/fc-023e105f4ecef8ad9ca31a8372d0c353/v2/mcp", "/*/v2/mcp"),
        ("/V1StGXR8_Z5jdHi6B-myT/zctpwlXqZkIArwoqdfLPxwYb%3D%3D", "/*/*"),
        ("/mcp/Xkq7PwmRTzab", "/mcp/*"),
        ("/mcp/eyJhbGciOiJIUzI1NiJ9.e30.c2ln", "/mcp/*"),
    ],
)
def test_only_what_looks_secret_is_hidden(platform, path, shown):
    from tenants.callers import Caller
    from tenants.models import Source, Tenant
    from tenants.services.source_drafts import draft_source

    values = {"name": "crm", "kind": "mcp", "url": f"https://crm.example{path}"}
    source = draft_source(Caller.at_command_line(), Source(tenant=Tenant(slug="unsaved")), values)
    assert re.sub(r"\$\{\w+\}", "*", source.config["url"]) == f"https://crm.example{shown or path}"
    assert source.spec().config.url == values["url"]
