"""Against an OpenID Connect provider of our own."""

import base64
import hashlib
import json
import time
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey

from tests.support.console import Session
from tests.support.platform import Platform, http
from tests.support.upstream import LoopbackServer, QuietHandler

KEY = ECKey.generate_key(auto_kid=True)


class Provider(QuietHandler):
    def answer(self, value):
        self.reply(200, {"Content-Type": "application/json"}, json.dumps(value).encode())

    def do_GET(self):
        origin = self.server.origin
        if self.path == "/keys":
            return self.answer({"keys": [KEY.as_dict(private=False)]})
        places = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
        metadata = {"issuer": origin, "id_token_signing_alg_values_supported": ["ES256"]}
        return self.answer(metadata | {name: f"{origin}/{path}" for name, path in places.items()})

    def do_POST(self):
        form = dict(parse_qsl(self.body().decode()))
        asked, claims, key = self.server.codes.pop(form["code"])
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        assert base64.urlsafe_b64encode(digest).decode().rstrip("=") == asked["code_challenge"]
        now = int(time.time())
        usual = {"iss": self.server.origin, "aud": "codemode", "nonce": asked["nonce"], "iat": now, "exp": now + 60}
        token = jwt.encode({"alg": "ES256", "kid": KEY.kid}, usual | claims, key)
        self.answer({"access_token": "unused", "token_type": "Bearer", "id_token": token})


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    with LoopbackServer(Provider) as provider:
        provider.codes = {}
        oidc = {"ISSUER": provider.origin, "CLIENT_ID": "codemode", "CLIENT_SECRET": "a secret"}
        settings = {f"CODEMODE_OIDC_{name}": value for name, value in oidc.items()}
        with Platform(tmp_path_factory.mktemp("company"), **settings).serving() as platform:
            platform.provider = provider
            yield platform


def callback(platform, browser, claims, key=KEY, following=""):
    """Where the provider sends the browser back to."""
    asked = dict(parse_qsl(urlsplit(browser.get("company/", params={"next": following}).headers["Location"]).query))
    platform.provider.codes[asked["state"]] = (asked, claims, key)
    return f"{asked['redirect_uri']}?code={asked['state']}&state={asked['state']}"


def test_signing_in_grants_nothing_and_takes_over_no_account(company):
    browser = Session(company)
    assert "company account" in browser.get("login/").text
    back = callback(company, browser, {"sub": "1", "preferred_username": "admin"}, following="https://other.test/")
    assert browser.get(back).headers["Location"] == "/console/"
    page = browser.get("tenants/").text
    assert "admin-2" in page and "not a member of any tenant" in page
    assert browser.get("t/demo/").status_code == 404


def test_an_invited_person_stays_a_member_under_a_new_name(company):
    key = company.command("key", "create", "demo", "--role", "admin").strip()
    invitations = f"{company.url}/api/v1/tenants/demo/invitations/"
    link = urlsplit(http.post(invitations, json={}, headers={"Authorization": f"Bearer {key}"}).json()["link"]).path
    first, later = Session(company), Session(company)
    claims = {"sub": "2", "email": "old@company.test", "email_verified": True}
    assert first.get(callback(company, first, claims, following=link)).headers["Location"] == link
    first.submit(company.url + link)
    later.get(callback(company, later, claims | {"email": "new@company.test"}))
    assert later.get("t/demo/").status_code == 200


@pytest.mark.parametrize(
    "wrong", [{"iss": "http://other.test"}, {"aud": "x"}, {"nonce": "x"}, {"exp": 1}, "key", "browser"]
)
def test_a_wrong_answer_signs_nobody_in(company, wrong):
    browser = Session(company)
    claims = {"sub": "3"} | (wrong if isinstance(wrong, dict) else {})
    back = callback(company, browser, claims, ECKey.generate_key() if wrong == "key" else KEY)
    browser = Session(company) if wrong == "browser" else browser
    assert browser.get(back).status_code == 400
    assert "login" in browser.get("tenants/").headers["Location"]
