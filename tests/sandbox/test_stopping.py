import pytest

from tests.support.console import member_session
from tests.support.processes import eventually, in_background

WAITS = 'await callTool("up_wait", {}); await callTool("up_save", {})'


def start(tenant, script=WAITS):
    """The coming reply, and the execution's id."""
    reply = in_background(tenant.execute, script)
    return reply, eventually(lambda: tenant.rows("executions/?status=running"))[0]["id"]


def cancel(session, tenant, execution):
    return session.submit(f"t/{tenant.slug}/executions/{execution}/cancel/")


@pytest.mark.parametrize("script", [WAITS, "while (true) {}"])
def test_an_admin_cancels_a_script_and_its_client_learns_who_did(make_tenant, upstream, script):
    tenant = make_tenant(upstream.source())
    admin = member_session(tenant, "admin")
    reply, execution = start(tenant, script)
    assert "/cancel/" in admin.get(f"t/{tenant.slug}/executions/{execution}/").text

    assert cancel(admin, tenant, execution).status_code == 302

    assert reply.result().code == "cancelled"
    assert admin.username in reply.result().message
    assert "save" not in [name for name, _ in upstream.calls]
    page = admin.get(cancel(admin, tenant, execution).headers["location"].removeprefix("/console/")).text
    assert "not running: it is failed" in page and "/cancel/" not in page


def test_only_an_admin_cancels_the_script_of_another(make_tenant, upstream):
    tenant, other = make_tenant(upstream.source()), make_tenant()
    auditor = member_session(tenant, "auditor")
    reply, execution = start(tenant)

    assert "/cancel/" not in auditor.get(f"t/{tenant.slug}/executions/{execution}/").text
    assert cancel(auditor, tenant, execution).status_code == 403
    assert cancel(member_session(tenant, "agent"), tenant, execution).status_code == 404
    assert cancel(member_session(other, "admin"), other, execution).status_code == 404

    upstream.gate.set()
    assert reply.result().value is not None


def test_suspending_a_tenant_stops_its_scripts_and_no_others(make_tenant, upstream):
    from tenants.callers import Caller
    from tenants.models import Tenant
    from tenants.services.tenants import change_tenant

    tenant, other = make_tenant(upstream.source()), make_tenant(upstream.source())
    (reply, _), (other_reply, _) = start(tenant), start(other)

    change_tenant(Caller.at_command_line(), Tenant.objects.get(slug=tenant.slug), {"suspended": True})

    assert reply.result().code == "cancelled"
    assert "suspended" in reply.result().message
    assert "This tenant is suspended" in member_session(tenant, "agent").get(f"t/{tenant.slug}/").text
    upstream.gate.set()
    assert other_reply.result().value is not None


def test_revoking_a_key_stops_its_script(platform, make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    reply, _ = start(tenant)

    platform.command("key", "revoke", tenant.slug, tenant.key[:11])

    assert reply.result().code == "cancelled"
