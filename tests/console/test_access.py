"""Keys, members and the log of changes."""

import html
import json
import re
import subprocess
from dataclasses import replace

from tests.support.console import PASSWORD, Session, member_session
from tests.support.platform import http
from tests.support.processes import eventually


def block(page, name):
    return html.unescape(re.search(rf'id="{name}">(.*?)</pre>', page.text, re.S)[1])


def works(tenant):
    return http.post(tenant.endpoint, json={}, headers=tenant.headers).status_code != 401


def test_a_key_is_shown_once_with_configs_that_work(make_tenant):
    tenant = make_tenant()
    admin, keys = member_session(tenant, "admin"), f"t/{tenant.slug}/keys/"
    page = admin.submit(f"{keys}add/", name="<b>ci", role="agent", policy="default", expires_at="7")
    secret = block(page, "secret")
    assert "no-store" in page.headers["Cache-Control"]
    assert json.loads(block(page, "config-vs-code"))["servers"][f"codemode-{tenant.slug}"]["url"] == tenant.endpoint
    curl = subprocess.run(block(page, "config-curl") + " --noproxy '*'", shell=True, capture_output=True, text=True)
    assert "data: 3 tools" in curl.stdout
    eventually(lambda: "Just now" in admin.get(keys).text)
    for listing in (admin.get(keys).text, admin.get(f"t/{tenant.slug}/changes/").text):
        assert "&lt;b&gt;ci" in listing and secret not in listing


def test_rotation_keeps_the_old_key_until_it_is_revoked(make_tenant):
    old = make_tenant()
    admin = member_session(old, "admin")
    key = re.search(r'href="/console/(\S+/keys/\d+/)"', admin.get(f"t/{old.slug}/keys/").text)[1]
    new = replace(old, key=block(admin.submit(f"{key}rotate/", grace="1"), "secret"))
    assert works(old) and works(new)
    assert "in the future" in admin.submit(key, role="agent", policy="default", expires_at="2020-01-01T00:00").text
    assert admin.submit(f"{key}revoke/").status_code == 302
    eventually(lambda: not works(old))
    assert works(new)


def test_an_invitation_makes_one_member(platform, make_tenant):
    tenant = make_tenant()
    admin, members = member_session(tenant, "admin"), f"t/{tenant.slug}/members/"
    link = block(admin.submit(f"{members}invite/", role="auditor", policy="default"), "secret")
    guest, name = Session(platform), f"guest-of-{tenant.slug}"
    assert "too short" in guest.submit(link, username=name, password1="short", password2="short").text
    joined = guest.submit(link, username=name, password1=PASSWORD, password2=PASSWORD)
    assert joined.headers["Location"] == f"/console/t/{tenant.slug}/"
    assert name in guest.get(f"t/{tenant.slug}/changes/").text
    assert Session(platform).get(link).status_code == 404

    member = re.search(rf'href="/console/(\S+)">{name}<', admin.get(members).text)[1]
    admin.submit(member, role="agent", policy="default")
    assert guest.get(f"t/{tenant.slug}/changes/").status_code == 403
    admin.submit(f"{member}remove/")
    assert guest.get(f"t/{tenant.slug}/").status_code == 404


def test_a_withdrawn_invitation_is_of_no_use(platform, make_tenant):
    tenant = make_tenant()
    admin, members = member_session(tenant, "admin"), f"t/{tenant.slug}/members/"
    link = block(admin.submit(f"{members}invite/", role="admin", policy="default"), "secret")
    assert "already" in admin.submit(link).text
    admin.submit(re.search(r'action="/console/(\S+/withdraw/)"', admin.get(members).text)[1])
    assert Session(platform).get(link).status_code == 404


def test_changes_by_command_are_logged_without_their_secrets(make_tenant, upstream):
    source = upstream.source(
        url=f"{upstream.url}/in-the-path-0123456789/x?api_key=in-the-query", headers={"X-Key": "in-a-header"}
    )
    tenant = make_tenant(source, timeout_ms=1234)
    log = member_session(tenant, "auditor").get(f"t/{tenant.slug}/changes/").text
    assert "command line" in log and "1234" in log and upstream.url in log
    assert "in-the-" not in log and "in-a-header" not in log
