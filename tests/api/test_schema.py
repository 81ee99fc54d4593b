"""The schema, its page, and requests generated from it. FUZZ_EXAMPLES=300 makes a long run."""

import json
import os
from collections import Counter

import hypothesis
import requests
import schemathesis
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.support.console import chromium_page
from tests.support.platform import http

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "4"))
DOCUMENT = json.dumps({"openapi": "3.0.3", "paths": {"/cats": {"get": {"operationId": "cats"}}}})


def test_the_schema_is_valid_and_made_without_warnings(platform, tmp_path):
    platform.command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    assert "/api/v1/tenants/{tenant}/calls/export/" in (tmp_path / "schema.yaml").read_text()


def test_the_docs_work_with_nothing_from_another_host(platform):
    with chromium_page(platform) as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{platform.url}/api/v1/docs/")
        page.get_by_text("/api/v1/tenants/{tenant}/statistics/").wait_for()
        assert page.locator("script:not([src])").count() == 0
    assert [url for url in asked if not url.startswith((platform.url, "data:"))] == []


def confined(settings, upstream):
    """A source's settings with no address but the mock's, and nothing that would run on the host."""
    if not isinstance(settings, dict):
        return []
    kept = {name: value for name, value in settings.items() if name not in ("toolset", "command", "cwd", "env")}
    kept |= {name: upstream.url for name in ("url", "spec", "base_url") if name in kept}
    if isinstance(oauth := kept.get("oauth"), dict):
        kept["oauth"] = oauth | {name: upstream.url for name in oauth if name == "issuer" or name.endswith("_url")}
    return kept | ({"kind": "mcp"} if kept.get("kind") in ("python", "stdio") else {})


def with_mock_webhook(settings, upstream):
    if not isinstance(settings, dict) or "webhook" not in settings:
        return settings
    webhook = settings["webhook"] if isinstance(settings["webhook"], dict) else {}
    return settings | {"webhook": webhook | {"url": upstream.url}}


def test_generated_requests_meet_no_server_error(platform, slug, operator, api_of, upstream):
    tenant = platform.tenant(slug, [upstream.source()], rules=[{"tools": "up_save", "action": "approve"}])
    admin = api_of(tenant, "admin")  # which cannot make a source that runs on the host either
    tenant.execute("await callTool('up_add', {a: 1, b: 2}); callTool('nothing').catch(() => callTool('up_save'))")
    [execution] = admin.rows("executions/")
    existing = {
        "executions": execution["id"],
        "approvals": admin.rows("approvals/")[0]["id"],
        "sources": "up",
        "tools": "up_add",
        "policies": admin.ok("POST", "policies/", 201, name="spare")["name"],
        "keys": admin.ok("POST", "keys/", 201)["id"],
        "invitations": admin.ok("POST", "invitations/", 201)["id"],
        "members": operator.ok("POST", f"{slug}/members/", 201, user="admin")["id"],
    }
    schema = schemathesis.openapi.from_dict(http.get(f"{platform.url}/api/v1/schema/").json())
    session, statuses = requests.Session(), Counter()
    session.trust_env = False

    def send(case, names_a_real_row):
        collection = case.path.partition("{tenant}/")[2].partition("/")[0]
        for name in case.path_parameters or {}:
            if name == "tenant" or names_a_real_row or collection == "keys":  # another id could be the admin's own
                case.path_parameters[name] = slug if name == "tenant" else existing[collection]
        if collection == "sources" and case.media_type == "multipart/form-data":
            case.body = {"settings": json.dumps({"base_url": upstream.url}), "document": DOCUMENT.encode()}
        elif collection == "sources" and case.media_type:
            case.body = confined(case.body, upstream)
        elif collection == "approval-settings" and case.media_type:
            case.body = with_mock_webhook(case.body, upstream)
        caller = operator if collection in ("", "members") else admin
        headers = {"Authorization": caller.headers["Authorization"]}
        response = case.call(base_url=platform.url, session=session, headers=headers, allow_redirects=False)
        statuses[response.status_code] += 1
        if (collection, response.status_code) == ("", 201):  # other tests share this server
            operator.ok("DELETE", f"{response.json()['slug']}/", 204)
        case.validate_response(response, checks=[schemathesis.checks.not_a_server_error, response_schema_conformance])

    operations = [found.ok() for found in schema.get_all_operations()]
    operations = [one for one in operations if "guardrails" not in one.path]  # they would bind other tests' tenants
    # Deletions come last, and the tenant's very last, so that the other requests have rows to act on.
    for operation in sorted(operations, key=lambda one: (one.method == "delete", -len(one.path))):
        cases = hypothesis.strategies.one_of(
            *(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)
        )
        options = hypothesis.settings(
            max_examples=EXAMPLES,
            derandomize=True,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        options(hypothesis.given(cases, hypothesis.strategies.sampled_from([True, True, False]))(send))()
    print(dict(statuses))
    assert statuses.keys() >= {200, 201, 204, 400, 404}
