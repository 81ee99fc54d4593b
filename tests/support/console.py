"""The console as a signed-in person uses it: over plain HTTP, or in Chromium."""

import shutil
from contextlib import contextmanager

import httpx2
import pytest
from playwright.sync_api import sync_playwright

PASSWORD = "a long test password"


class Session(httpx2.Client):
    def __init__(self, platform, username=None, password=PASSWORD):
        super().__init__(base_url=f"{platform.url}/console/", trust_env=False, timeout=30)
        self.username = username
        self.get("login/")
        if username:
            assert self.submit("login/", username=username, password=password).status_code == 302

    def submit(self, path, files=None, **fields):
        return self.post(path, data={"csrfmiddlewaretoken": self.cookies["csrftoken"], **fields}, files=files)


def signed_in(platform, user):
    """Without a login, whose password hash takes a third of a second."""
    from django.test import Client

    client, session = Client(), Session(platform)
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    session.username = user.username
    session.cookies.set("sessionid", client.cookies["sessionid"].value, "127.0.0.1")
    return session


def operator_session(platform):
    from django.contrib.auth.models import User

    return signed_in(platform, User.objects.get(username="admin"))


def member_session(tenant, role, name=None):
    """A new account that is a member of the tenant, on the shared platform."""
    from django.contrib.auth.models import User

    from tenants.callers import Caller
    from tenants.models import Tenant
    from tenants.scoping import tenant_scope
    from tenants.services.members import add_member

    user = User.objects.create_user(f"{name or role}-of-{tenant.slug}")
    with tenant_scope(tenant_id := Tenant.objects.get(slug=tenant.slug).pk):
        add_member(Caller.at_command_line(tenant_id, tenant.slug), user.username, {"role": role})
    return signed_in(tenant.platform, user)


@contextmanager
def chromium_page(platform, **options):
    """Fails on any error in the page, a breach of the Content Security Policy included."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        page, errors = browser.new_page(base_url=f"{platform.url}/console/", **options), []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda note: "Content Security Policy" in note.text and errors.append(note.text))
        yield page
        assert errors == []


def sign_in(page, username, password=PASSWORD):
    page.fill("[name=username]", username)
    page.fill("[name=password]", password)
    page.press("[name=password]", "Enter")
