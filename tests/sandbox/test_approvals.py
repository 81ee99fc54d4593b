import base64
import hmac
import json
import time
from datetime import timedelta

import pytest

from tests.support.approvals import decide, paused, pending
from tests.support.platform import http
from tests.support.processes import eventually, in_background
from tests.support.upstream import LoopbackServer, QuietHandler

RULES = [{"tools": ["up_wipe", "up_slow_save"], "action": "approve"}]
WIPE = "await callTool('up_save', {n: 1}); console.log('saved'); return callTool('up_wipe', {password: 'hunter22'})"


@pytest.fixture
def tenant(make_tenant, upstream):
    return make_tenant(upstream.source(), rules=RULES, always_visible=["up_wipe"])


@pytest.fixture
def admin(tenant):
    return tenant.with_new_key("--role", "admin", "--name", "reviewer")


def resume(tenant, execution):
    return tenant.call("execute", resume=execution)


def sent(upstream):
    return [name for name, _ in upstream.calls]


def age(tenant, span):
    from django.db.models import F

    from sandbox.models import Approval, Continuation

    for model in (Approval, Continuation):
        model._base_manager.filter(tenant__slug=tenant.slug).update(expires_at=F("expires_at") - span)


def test_a_held_call_is_sent_once_it_is_approved(platform, tenant, admin, upstream):
    reply = tenant.execute(WIPE)
    execution = paused(reply)
    [request] = pending(admin)
    assert request["link"] in reply.message and request["arguments"] == {"password": "hunter22"}
    assert pending(tenant)[0]["arguments"] == {"password": "[redacted]"}
    assert [call["tool"] for call in reply.failure["calls"]] == ["up_save"]
    assert tenant.call_statuses() == [("up_save", "ok"), ("up_wipe", "pending")]
    assert "still waiting" in resume(tenant, execution).message and sent(upstream) == ["save"]

    assert decide(admin, request, "approve").json()["decided_by_name"] == "reviewer"
    assert decide(admin, request, "reject").status_code == 400
    assert resume(admin, execution).code == "invalid_arguments"
    replies = [in_background(resume, tenant, execution) for _ in range(4)]
    assert {tuple(reply.result().texts) for reply in replies} == {('{"password":"hunter22"}', "Console:\nsaved")}
    assert resume(tenant, execution).value == {"password": "hunter22"} and sent(upstream) == ["save", "wipe"]
    assert tenant.call_statuses() == [("up_save", "ok"), ("up_wipe", "ok")]
    assert tenant.rows("executions/")[0]["status"] == "succeeded"
    assert admin.rows("approvals/")[0]["arguments"] == {"password": "[redacted]"}


def test_what_a_resume_needs_is_stored_encrypted(own_platform, upstream):
    with own_platform.serving() as platform:
        tenant = platform.tenant("acme", [upstream.source()], rules=RULES)
        execution = paused(tenant.execute(WIPE))
        stored = platform.db.text()
        admin = tenant.with_new_key("--role", "admin")
        decide(admin, pending(admin)[0], "approve")
        assert "hunter22" in resume(tenant, execution).text
        assert "hunter22" not in stored + platform.db.text()


def test_whoever_ran_the_script_cannot_decide(tenant, admin):
    paused(admin.execute(WIPE))
    assert decide(admin, pending(admin)[0], "approve").status_code == 403
    assert decide(tenant.with_new_key("--role", "auditor"), pending(admin)[0], "approve").status_code == 403


def test_a_rejection_can_be_caught_and_a_script_can_pause_again(tenant, admin, upstream):
    execution = paused(
        tenant.execute("""
            const first = await callTool('up_wipe', {n: 1}).catch((error) => `${error.code}: ${error.message}`);
            await callTool('up_wipe', {first});
            await callTool('up_wipe', {n: 3});""")
    )
    for verdict in ("reject", "approve"):
        decide(admin, pending(admin)[0], verdict, comment="Not that one")
        assert paused(resume(tenant, execution)) == execution
    decide(admin, pending(admin)[0], "reject")
    reply = resume(tenant, execution)
    assert (reply.code, reply.failure["error"]["line"], len(reply.failure["calls"])) == ("denied", 4, 1)
    [(_, arguments)] = upstream.calls
    assert arguments["first"].startswith("denied") and arguments["first"].endswith("Not that one")


def test_the_policy_is_checked_again(tenant, admin, upstream):
    execution = paused(tenant.execute(WIPE))
    decide(admin, pending(admin)[0], "approve")
    tenant.change_policy(rules=[])
    assert resume(tenant, execution).code == "denied" and sent(upstream) == ["save"]


def test_a_direct_call_is_held_too(tenant, admin, upstream):
    execution = paused(tenant.call("up_wipe", id=2**60))
    decide(admin, pending(admin)[0], "approve")
    assert resume(tenant, execution).value == resume(tenant, execution).value == {"id": 2**60}
    assert sent(upstream) == ["wipe"]


def test_the_clock_and_the_timers_stop_during_a_pause(tenant, admin):
    tenant.change_policy(timeout_ms=1500)
    script = """const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms, 'late'));
        const raced = Promise.race([callTool('up_wipe'), sleep(1200)]);
        return Promise.all([raced, sleep(20).then(() => callTool('up_wipe'))])"""
    execution = paused(tenant.execute(script))
    assert [decide(admin, request, "approve").status_code for request in pending(admin)] == [200, 200]
    time.sleep(1.5)
    assert resume(tenant, execution).value == [{}, {}]


def test_a_replay_that_diverges_sends_nothing(tenant, admin, upstream):
    from sandbox.models import Continuation
    from tenants.encryption import decrypt, encrypt

    execution = paused(tenant.execute("callTool('up_wipe', {n: 1})"))
    stored = Continuation._base_manager.filter(pk=execution)
    journal = decrypt(stored.get().encrypted_journal)
    frames = journal["recording"]["frames"]
    frames[0] = base64.b64encode(base64.b64decode(frames[0]).replace(b"n: 1", b"n: 2")).decode()
    stored.update(encrypted_journal=encrypt(journal))
    decide(admin, pending(admin)[0], "approve")
    assert "could not be resumed" in resume(tenant, execution).message
    assert (upstream.calls, tenant.call_statuses()) == ([], [("up_wipe", "error")])


def test_requests_expire_and_then_their_execution(tenant, admin, upstream):
    first, second = paused(tenant.execute(WIPE)), paused(tenant.execute(WIPE))
    requests = pending(admin)
    age(tenant, timedelta(days=1))
    assert decide(admin, requests[0], "approve").status_code == 400
    assert "expired" in resume(tenant, first).message
    age(tenant, timedelta(days=1))
    eventually(lambda: admin.get(f"executions/{second}/").json()["status"] == "failed")
    assert "not resumed in time" in resume(tenant, second).message
    assert {(row["status"], row["arguments"]["password"]) for row in admin.rows("approvals/")} == {
        ("expired", "[redacted]")
    }
    assert sent(upstream) == ["save", "save"]


def test_a_paused_execution_can_be_cancelled(platform, tenant, admin):
    execution = paused(tenant.execute(WIPE))
    decide(admin, pending(admin)[0], "approve")
    http.post(f"{platform.url}/api/v1/tenants/{tenant.slug}/executions/{execution}/cancel/", headers=admin.headers)
    reply = resume(tenant, execution)
    assert (reply.code, [call["tool"] for call in reply.failure["calls"]]) == ("cancelled", ["up_save"])


def test_a_script_that_cannot_pause_is_told_why(tenant):
    assert tenant.execute("callTool('up_wipe', {text: 'x'.repeat(3e5)})").code == "too_large"
    much = "for (let i = 0; i < 4; i++) await callTool('data_transform_format', {prefix: 'x'.repeat(9e3), values})"
    reply = tenant.execute(f"const values = Array(1000).fill(1); {much}; await callTool('up_wipe')")
    assert reply.code == "denied" and "32 MiB" in reply.message


def test_a_crash_after_the_claim_is_final(own_platform, upstream):
    with own_platform.serving() as platform:
        tenant = platform.tenant("acme", [upstream.source()], rules=RULES)
        admin = tenant.with_new_key("--role", "admin")
        execution = paused(tenant.execute("callTool('up_slow_save')"))
        decide(admin, pending(admin)[0], "approve")
        in_background(resume, tenant, execution)
        eventually(lambda: upstream.calls)
        platform.process.kill()
    platform.end_leases()
    with own_platform.serving():
        reply = resume(tenant, execution)
        assert "cannot be resumed" in reply.message and reply.failure["calls"][0]["status"] == "unknown"
        assert admin.get(f"executions/{execution}/").json()["status"] == "interrupted"
    assert sent(upstream) == ["slow_save"]


class Receiver(QuietHandler):
    def do_POST(self):
        self.server.posts.append((self.headers, self.body()))
        self.reply(500 if len(self.server.posts) == 1 else 204)


def test_a_signed_webhook_announces_each_request_until_it_is_heard(platform, tenant, admin):
    from django.utils import timezone

    from sandbox.models import Approval

    with LoopbackServer(Receiver) as receiver:
        receiver.posts, key = [], b"k" * 24
        webhook = {"url": f"{receiver.origin}/hidden-path", "secret": f"whsec_{base64.b64encode(key).decode()}"}
        report = platform.apply(tenant.file | {"approvals": {"webhook": webhook}})
        assert "hidden-path" not in report + platform.command("export", tenant.slug) + admin.get("changes/").text
        paused(tenant.execute(WIPE))
        [request] = pending(admin)
        eventually(lambda: receiver.posts)
        announced = Approval._base_manager.filter(pk=request["id"])
        announced.update(announce_at=timezone.now())
        eventually(lambda: announced.get().announce_at is None)
    [_, (headers, body)] = receiver.posts
    signed = hmac.digest(key, f"{request['id']}.{headers['webhook-timestamp']}.".encode() + body, "sha256")
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(signed).decode()}"
    assert json.loads(body)["data"]["link"] == request["link"] and b"hunter22" not in body
