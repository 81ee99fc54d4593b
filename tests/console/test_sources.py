import json

import pytest

from tests.support.console import member_session, operator_session
from tests.support.processes import eventually, in_background
from tests.support.upstream import HttpReply, tool

SECRET = "Bearer a-very-secret-token"
AUTHORIZATION = {"headers-name": "Authorization", "headers-value": SECRET}
DOCUMENT = json.dumps(
    {
        "openapi": "3.0.0",
        "servers": [{"url": "https://pets.example"}],
        "paths": {"/pets": {"get": {"operationId": "list"}}},
    }
)


class Sources:
    def __init__(self, tenant, session=None):
        self.tenant, self.session = tenant, session or member_session(tenant, "admin")

    def get(self, path=""):
        return self.session.get(f"t/{self.tenant.slug}/sources/{path}")

    def post(self, path, /, **fields):
        return self.session.submit(f"t/{self.tenant.slug}/sources/{path}", **fields)

    def report(self, path, /, **fields):
        *progress, report = map(json.loads, self.post(path, **fields).raise_for_status().text.splitlines())
        assert progress and all(line["step"] for line in progress)
        return report


@pytest.fixture
def sources(make_tenant):
    return Sources(make_tenant())


@pytest.fixture
def with_upstream(sources, upstream):
    assert not sources.report("add/", name="up", url=upstream.url, **AUTHORIZATION)["problems"]
    return sources


def stored(tenant):
    from tenants.models import Source

    return Source._base_manager.get(tenant__slug=tenant.slug, name="up")


def test_a_test_saves_nothing_and_adding_brings_the_tools(sources, upstream):
    assert "9 tools" in sources.report("add/", name="add", url=upstream.url, test="")["title"]
    assert sources.get("add/status/").status_code == 404
    report = sources.report("add/", name="add", url=upstream.url)
    assert report["next"].endswith("/sources/add/status/") and "9 tools added" in report["lines"][0]
    assert "1 tool declares no effect" in sources.get("add/status/").text
    eventually(lambda: sources.tenant.execute("return callTool('add_add', {a: 1, b: 2})").texts[0] == '{"sum":3}')


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"name": "a_b"}, "name", "underscore"),
        ({"name": "data"}, "name", "already"),
        ({"url": "crm.example"}, "url", "whole address"),
        ({"headers-name": "X-Key", "headers-value": ""}, "headers", "needs a value"),
        ({"headers-name": "X-Key", "headers-value": "${HOME}"}, "__all__", "Only the operator"),
        ({"sync_interval_minutes": "-1"}, "sync_interval_minutes", "0"),
    ],
)
def test_a_refusal_names_its_field(sources, upstream, fields, field, words):
    report = sources.report("add/", **{"name": "up", "url": upstream.url} | fields)
    assert words in report["problems"][field][0]
    assert sources.get("up/status/").status_code == 404


def test_credentials_are_never_shown_and_stay_until_removed(with_upstream, upstream):
    sources = with_upstream
    for page in ("", "up/status/", "up/edit/"):
        assert "very-secret" not in sources.get(page).raise_for_status().text
    assert not sources.report("up/edit/", url=upstream.url + "?v=2")["problems"]
    assert stored(sources.tenant).credentials().headers == {"Authorization": SECRET}
    sources.report("up/edit/", url=upstream.url, **{"headers-clear": "on"})
    assert stored(sources.tenant).encrypted_credentials == ""


def test_credentials_do_not_follow_a_source_to_another_host(with_upstream, upstream):
    with type(upstream)() as other:
        assert not with_upstream.report("up/edit/", url=other.url)["problems"]
    assert stored(with_upstream.tenant).encrypted_credentials == ""


def test_a_secret_in_the_url_is_not_shown(sources, upstream):
    assert not sources.report("add/", name="up", url=upstream.url.replace("http", "HTTP") + "?key=hush-hush")[
        "problems"
    ]
    assert "hush-hush" not in sources.get("up/edit/").raise_for_status().text


def test_an_uploaded_document_is_kept_through_an_edit(sources):
    report = sources.report(
        "add/?kind=openapi", name="pets", files={"document": ("pets.json", DOCUMENT + " " * 5 * 2**20)}
    )
    assert report["lines"] == ["1 tool added: pets_list"]
    report = sources.report("pets/edit/", spec="pets.json", base_url="https://pets.example/v2")
    assert report["lines"] == ["1 tool changed: pets_list"]
    report = sources.report("pets/edit/", spec="pets.json", files={"document": ("pets.json", "[]")})
    assert "unusable" in report["problems"]["__all__"][0]


def test_a_sync_reports_changes_and_failures(with_upstream, upstream):
    upstream.tools.append(tool("fresh"))
    assert with_upstream.report("up/sync/")["lines"] == ["1 tool added: up_fresh"]

    def refuse(message):
        raise HttpReply(401)

    upstream.hook = refuse
    [problem] = with_upstream.report("up/sync/")["problems"]["__all__"]
    assert "401" in problem
    assert "Failing" in with_upstream.get().text and "401" in with_upstream.get("up/status/").text


def test_disabling_stops_calls_and_deleting_removes_the_source(with_upstream):
    sources, script = with_upstream, "return callTool('up_echo')"
    for action, fails in (("enable", False), ("disable", True), ("enable", False), ("delete", True)):
        assert sources.post(f"up/{action}/").status_code == 302
        eventually(lambda fails=fails: sources.tenant.execute(script).result["isError"] == fails)
    assert sources.get("up/status/").status_code == 404


def test_a_slow_save_does_not_undo_a_disabling(with_upstream, upstream):
    upstream.hook = lambda message: upstream.gate.wait(10)
    saving = in_background(lambda: with_upstream.report("up/edit/", url=upstream.url + "?slow"))
    eventually(lambda: "/mcp?slow" in upstream.paths)
    with_upstream.post("up/disable/")
    upstream.gate.set()
    assert not saving.result()["problems"]
    assert not stored(with_upstream.tenant).enabled


def test_a_new_interval_reschedules_the_sync(with_upstream, upstream):
    for minutes in (0, 5):
        with_upstream.report("up/edit/", url=upstream.url, sync_interval_minutes=minutes)
        assert (stored(with_upstream.tenant).sync_due_at is None) == (minutes == 0)


def test_what_runs_on_the_host_is_the_operators(sources, platform):
    for page in ("", "data/status/", "data/edit/"):
        assert "demo_data" not in sources.get(page).raise_for_status().text
    assert sources.post("add/?kind=python", name="more", toolset="demo_data").status_code == 403
    assert sources.post("data/delete/").status_code == 403
    assert not sources.report("data/edit/", toolset="demo_finance", unannotated="read")["problems"]

    operator = Sources(sources.tenant, operator_session(platform))
    assert "demo_data" in operator.get("data/status/").text
    assert "added" in operator.report("add/?kind=python", name="more", toolset="demo_finance")["lines"][0]
    assert "quotation" in operator.report("add/?kind=stdio", name="cli", command="a 'b")["problems"]["command"][0]
