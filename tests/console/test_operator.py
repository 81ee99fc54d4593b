"""Tenants, users, signing in, and the headers that guard every page."""

import re
import socket

from tests.support.console import PASSWORD, Session, member_session, operator_session
from tests.support.platform import http
from tests.support.processes import eventually


def status(tenant):
    return http.post(tenant.endpoint, json={}, headers=tenant.headers).status_code


def test_a_tenant_is_made_and_given_limits(platform, slug):
    operator = operator_session(platform)
    assert "lower-case" in operator.submit("tenants/add/", slug="No Good").text
    assert operator.submit("tenants/add/", slug=slug).status_code == 302
    assert "already" in operator.submit("tenants/add/", slug=slug).text
    limits = {"worker_pool_size": 1, "max_concurrent_executions": 2, "retention_days": 30}
    assert "cm-problem" in operator.submit(f"t/{slug}/limits/", **limits, egress_allow="10.0.0.0/99").text
    assert operator.submit(f"t/{slug}/limits/", **limits, egress_allow="10.0.0.0/8\r\ncrm.internal").status_code == 302
    assert "crm.internal" in platform.command("export", slug)


def test_a_tenant_is_suspended_and_then_deleted(platform, make_tenant):
    operator, tenant = operator_session(platform), make_tenant()
    tenant.execute("await callTool('data_aggregate_sum', {values: [1]})")
    operator.submit(f"t/{tenant.slug}/limits/suspend/", suspended="yes")
    eventually(lambda: status(tenant) == 403)
    assert operator.submit(f"t/{tenant.slug}/limits/delete/", name="another").status_code == 200
    assert operator.submit(f"t/{tenant.slug}/limits/delete/", name=tenant.slug).status_code == 302
    eventually(lambda: status(tenant) == 401)
    assert f"Deleted tenant <strong>{tenant.slug}" in operator.get("changes/", params={"q": tenant.slug}).text


def test_a_member_lists_only_their_own_tenants(make_tenant):
    own, other = make_tenant(), make_tenant()
    member = member_session(own, "admin")
    assert member.get("").headers["Location"] == f"/console/t/{own.slug}/"
    assert set(re.findall(r"/t/([\w-]+)/", member.get("tenants/").text)) == {own.slug}
    assert "Nothing matches" in member.get("tenants/", params={"q": other.slug}).text


def test_guessing_locks_an_account_until_the_operator_saves_it(platform, slug):
    operator, guesser = operator_session(platform), Session(platform)
    assert operator.submit("users/add/", username=slug, password1=PASSWORD, password2=PASSWORD).status_code == 302
    for number in range(5):
        guesser.headers["X-Forwarded-For"] = f"10.0.0.{number}"
        guesser.submit("login/", username=slug, password="wrong")
    assert guesser.submit("login/", username=slug, password=PASSWORD).status_code == 429
    page = re.search(rf'href="/console/(users/\d+/)">{slug}<', operator.get("users/", params={"q": slug}).text)[1]
    operator.submit(page, is_active="on")
    user = Session(platform, slug)
    operator.submit(page)
    assert "login" in user.get("tenants/").headers["Location"]


def test_the_operator_cannot_lock_themselves_out(platform):
    operator = operator_session(platform)
    page = re.search(r'href="/console/(users/\d+/)">admin<', operator.get("users/", params={"q": "admin"}).text)[1]
    assert "your own access" in operator.submit(page, is_active="on").text


def test_pages_allow_no_inline_or_foreign_script(platform):
    policy = Session(platform).get("login/").headers["Content-Security-Policy"]
    assert "script-src 'self' 'unsafe-eval';" in f"{policy};" and "default-src 'self'" in policy


def test_the_deployment_checks_pass_on_https(platform):
    done = platform.shell(
        "check", "--deploy", "--fail-level", "WARNING", CODEMODE_PUBLIC_URL="https://codemode.example"
    )
    assert done.returncode == 0, done.stderr


def test_only_an_admin_may_send_a_large_document(platform, make_tenant):
    tenant = make_tenant()
    path, body = f"/api/v1/tenants/{tenant.slug}/sources/", b" " * 5 * 2**20
    with socket.create_connection(("127.0.0.1", platform.port), 10) as connection:
        head = f"POST {path} HTTP/1.1\r\nAuthorization: Bearer {tenant.key}\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    admin = tenant.with_new_key("--role", "admin")
    assert http.post(platform.url + path, files={"document": body}, headers=admin.headers).status_code == 400
    form = member_session(tenant, "admin").submit(f"t/{tenant.slug}/sources/add/", files={"document": body})
    assert form.status_code == 200
