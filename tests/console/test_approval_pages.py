import html
import json
import re
from datetime import timedelta

import pytest

from tests.support.approvals import decide, paused, pending
from tests.support.console import member_session
from tests.support.processes import eventually


@pytest.fixture
def tenant(make_tenant, upstream):
    return make_tenant(upstream.source(), rules=[{"tools": "up_wipe", "action": "approve"}])


@pytest.fixture
def admin(tenant):
    return member_session(tenant, "admin")


def shown_arguments(page):
    return json.loads(html.unescape(re.sub(r"<.*?>", "", re.search(r'id="arguments">(.*?)</pre>', page, re.S)[1])))


def test_an_admin_sees_every_character_of_the_arguments(tenant, admin):
    arguments = {"to": "a\u202eb\u200b\u3164\U000e0041\x7f é<b>", "password": "hunter22", "long": "x" * 200_000 + "end"}
    short = json.dumps(arguments | {"long": ""})
    paused(tenant.execute(f"/* \u2066 */ callTool('up_wipe', {{...{short}, long: 'x'.repeat(2e5) + 'end'}})"))
    link = pending(tenant)[0]["link"]
    page = admin.get(link).text
    assert shown_arguments(page) == arguments
    assert r"a<mark>\u202e</mark>b<mark>\u200b\u3164\udb40\udc41\u007f</mark> é&lt;b&gt;" in page
    assert not re.search("[\u202e\u2066]", page + admin.get(f"t/{tenant.slug}/approvals/").text)
    audited = member_session(tenant, "auditor").get(link).text
    assert "hunter22" not in audited and 'name="verdict"' not in audited


def test_arguments_under_a_lost_key_are_not_called_exact(tenant, admin):
    from django.test import override_settings

    from sandbox.models import Approval
    from tenants.encryption import encrypt

    paused(tenant.execute("callTool('up_wipe', {password: 'hunter22'})"))
    [request] = pending(tenant)
    assert "exact arguments" in admin.get(request["link"]).text
    with override_settings(SECRET_KEY="the key that was lost"):
        Approval._base_manager.filter(pk=request["id"]).update(encrypted_arguments=encrypt("{}"))
    page = admin.get(request["link"]).text
    assert shown_arguments(page) == {"password": "[redacted]"}
    assert "exact arguments" not in page and "secrets redacted" in page


def test_a_rejection_reaches_the_script_and_is_final(tenant, admin, upstream):
    execution = paused(tenant.execute("callTool('up_wipe')"))
    link, overview = pending(tenant)[0]["link"], f"t/{tenant.slug}/"
    assert "1 pending" in admin.get(overview).text
    assert "up_wipe" not in member_session(tenant, "agent").get(overview).text
    assert "Not today" in admin.submit(link, comment="Not today").text and pending(tenant)
    assert admin.submit(link, verdict="reject", comment="Not today").status_code == 302
    assert "already rejected" in admin.submit(link, verdict="approve").text
    assert "Waiting for approval" not in admin.get(overview).text
    assert "Not today" in admin.get(f"{overview}executions/{execution}/").text
    assert "Not today" in tenant.call("execute", resume=execution).message and upstream.calls == []


def test_a_playground_script_is_decided_by_another_and_resumed_by_its_caller(tenant, admin, upstream):
    started = admin.submit(f"t/{tenant.slug}/playground/", script="await callTool('up_wipe'); return 6 * 7").text
    page = tenant.platform.url + json.loads(started.splitlines()[0])["page"]
    reviewer = tenant.with_new_key("--role", "admin")
    [request] = pending(reviewer)
    assert "another admin must decide" in admin.get(request["link"]).text
    assert admin.submit(request["link"], verdict="approve").status_code == 403
    admin.submit(f"{page}resume/")
    assert "still waiting" in admin.get(page).text and upstream.calls == []

    decide(reviewer, request, "approve")
    assert ">Resume<" in admin.get(page).text
    admin.submit(f"{page}resume/")
    assert eventually(lambda: reviewer.rows("executions/?status=succeeded"))[0]["result"] == 42


def test_a_paused_execution_is_cancelled_from_its_page(tenant, admin):
    execution = paused(tenant.execute("callTool('up_wipe')"))
    page = f"t/{tenant.slug}/executions/{execution}/"
    assert f"{page}cancel/" in admin.get(page).text
    admin.submit(f"{page}cancel/")
    assert tenant.call("execute", resume=execution).code == "cancelled" and pending(tenant) == []


def test_the_waterfall_leaves_out_a_long_pause(tenant, admin):
    from django.db.models import F

    from sandbox.models import Call

    execution = paused(tenant.execute("await callTool('up_wipe'); await callTool('up_echo')"))
    admin.submit(pending(tenant)[0]["link"], verdict="approve")
    tenant.call("execute", resume=execution)
    Call._base_manager.filter(execution=execution, seq=2).update(started_at=F("started_at") + timedelta(hours=9))
    page = admin.get(f"t/{tenant.slug}/executions/{execution}/").text
    [(left, width), (next_left, _)] = re.findall(r"--left: ([\d.]+)%; --width: ([\d.]+)%", page)
    assert float(next_left) == pytest.approx(float(left) + float(width), abs=0.02)
    assert "Paused for approval" in page and " min<" not in page


def test_the_webhook_is_write_only_and_stays_unless_removed(tenant, admin, upstream):
    page, key = f"t/{tenant.slug}/approvals/settings/", tenant.with_new_key("--role", "admin")

    def save(**fields):
        return admin.submit(page, **{"expire_after_minutes": 5, **fields})

    webhook = {"url": f"{upstream.origin}/hidden-path", "secret": "s3cret" * 4}
    assert "Give one of at least 16" in save(url=webhook["url"], secret="short").text
    assert "s3cret" not in save(**webhook, expire_after_minutes=0).text
    assert save(**webhook).status_code == 302
    assert "Give the URL" in save(secret=webhook["secret"]).text
    assert save(expire_after_minutes=7).status_code == 302
    shown = admin.get(page).text
    assert upstream.origin in shown and "hidden-path" not in shown and "s3cret" not in shown

    paused(tenant.execute("callTool('up_wipe')"))  # the mock knows only MCP
    eventually(lambda: "The latest delivery failed" in admin.get(page).text)
    assert "hidden-path" not in admin.get(page).text
    save(remove="on")
    assert key.get("approval-settings/").json()["webhook_origin"] == ""
