"""What can happen between a pause and its resume."""

import asyncio
import json
import time

import pytest

from tests.sandbox.test_approvals import RULES, WIPE, resume, sent
from tests.support.approvals import decide, paused, pending
from tests.support.processes import eventually, in_background
from tests.support.upstream import tool

pytestmark = pytest.mark.slow


@pytest.fixture
def tenant(make_tenant, upstream):
    return make_tenant(upstream.source(), rules=RULES)


@pytest.fixture
def admin(tenant):
    return tenant.with_new_key("--role", "admin")


def test_an_early_resume_links_to_a_request_that_is_still_open(tenant, admin):
    execution = paused(tenant.execute("Promise.all([callTool('up_wipe'), callTool('up_slow_save')])"))
    first, second = pending(admin)
    decide(admin, first, "approve")
    message = resume(tenant, execution).message
    assert second["link"] in message and "up_wipe" not in message


def test_a_rejection_deletes_the_exact_arguments(tenant, admin):
    paused(tenant.execute(WIPE))
    assert decide(admin, pending(admin)[0], "reject").json()["arguments"] == {"password": "[redacted]"}


@pytest.mark.parametrize("is_resumed", [True, False])
def test_a_cancel_that_crosses_the_pause_holds(tenant, admin, upstream, is_resumed):
    from sandbox.models import StopRequest

    execution = paused(tenant.execute(WIPE))
    decide(admin, pending(admin)[0], "approve")
    StopRequest.objects.create(execution_id=execution, requested_by="Ann")  # as if it had still been running
    if is_resumed:
        assert "Ann cancelled" in resume(tenant, execution).message
    eventually(lambda: admin.get(f"executions/{execution}/").json()["status"] == "failed")
    assert sent(upstream) == ["save"] and tenant.call_statuses()[1] == ("up_wipe", "error")


def test_an_approval_does_not_cover_a_tool_that_has_changed(platform, tenant, admin, upstream):
    execution = paused(tenant.execute("callTool('up_slow_save')"))
    decide(admin, pending(admin)[0], "approve")
    upstream.gate.set()
    upstream.tools = [tool("slow_save", {"destructiveHint": True})]
    platform.command("sync", tenant.slug)
    eventually(lambda: admin.get("tools/up_slow_save/").json()["effect"] == "destructive")
    assert "changed since" in resume(tenant, execution).message and not upstream.calls


def test_a_journal_under_a_lost_key_ends_its_execution(tenant, admin, upstream):
    from sandbox.models import Approval, Continuation

    execution = paused(tenant.execute(WIPE))
    Approval._base_manager.filter(execution=execution).update(encrypted_arguments="unreadable")
    Continuation._base_manager.filter(pk=execution).update(encrypted_journal="unreadable", encrypted_reply="unreadable")
    assert pending(admin)[0]["arguments"] == {"password": "[redacted]"}
    assert "CODEMODE_SECRET_KEY" in resume(tenant, execution).message
    assert (pending(admin), sent(upstream)) == ([], ["save"])


def test_a_resume_with_no_server_running_sees_that_it_is_too_late(own_platform, upstream):
    own_platform.apply({"tenant": "acme", "sources": [upstream.source()], "policies": {"default": {"rules": RULES}}})
    execution = json.loads(own_platform.shell("run", "acme", "-", input="callTool('up_wipe')").stderr)["execution"]
    for table in ("sandbox_approval", "sandbox_continuation"):
        own_platform.db.sql(f"UPDATE {table} SET expires_at = '2020-01-01 00:00:00'")
    assert "not resumed in time" in own_platform.shell("run", "acme", "--resume", execution).stderr


def test_resumes_agree_when_a_write_answers_as_the_reply_is_stored(platform, tenant, admin, upstream):
    tenant.change_policy(timeout_ms=500)
    execution = paused(tenant.execute("callTool('up_slow_save')"))
    decide(admin, pending(admin)[0], "approve")
    first = in_background(resume, tenant, execution)
    eventually(lambda: upstream.calls)
    with platform.db.locked():
        time.sleep(0.6)
        upstream.gate.set()
        time.sleep(0.1)
    assert first.result().texts == resume(tenant, execution).texts


@pytest.mark.anyio
async def test_the_server_rests_between_costly_judgements(platform, make_tenant, upstream, monkeypatch):
    from sandbox.executor import Executor
    from tenants.callers import Caller
    from tenants.models import Tenant
    from tenants.rules import PolicySpec

    tenant = make_tenant(upstream.source(), rules=[{"tools": "*", "when": "args.n > 9", "action": "deny"}])
    events, decide_call = [], PolicySpec.decide_call

    def slowly(*arguments):
        events.append("judged")
        asyncio.get_running_loop().call_soon(events.append, "free")
        time.sleep(0.01)
        return decide_call(*arguments)

    monkeypatch.setattr(PolicySpec, "decide_call", slowly)
    caller = Caller.at_command_line((await Tenant.objects.aget(slug=tenant.slug)).pk, tenant.slug, "default")
    async with Executor.open() as executor:
        await executor.run_script(caller, "Promise.all([1, 2, 3, 4].map((n) => callTool('up_save', {n})))")
    assert events == ["judged", "free"] * 4
