"""An OAuth client, step by step, so that a test can change any step."""

import base64
import hashlib
import html
import re
import secrets
from dataclasses import replace
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.platform import MCP_HEADERS, http

REDIRECT = "http://127.0.0.1:33418/callback"


def register(platform, headers=None, **metadata):
    metadata = {"client_name": "Editor", "redirect_uris": [REDIRECT], "token_endpoint_auth_method": "none"} | metadata
    return http.post(f"{platform.url}/oauth/register", json=metadata, headers=headers)


def query_of(address):
    return dict(parse_qsl(urlsplit(address).query))


def allow(session, address):
    """Presses Allow as the signed-in `session`, and returns where the browser is sent."""
    response = session.submit(address, allow="yes")
    assert response.status_code == 302, problem_of(response)
    return response.headers["Location"]


def problem_of(page):
    found = re.search(r'role="alert">(.*?)</p>', page.text)
    return html.unescape(found[1]) if found else page.text


def knock(tenant):
    """The response of the tenant's MCP endpoint to its key or token."""
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    return http.post(tenant.endpoint, json=request, headers=MCP_HEADERS | tenant.headers)


class Flow:
    """A parameter that is given as None is left out."""

    def __init__(self, tenant, session, client_id=None, redirect=REDIRECT):
        self.tenant, self.session, self.redirect = tenant, session, redirect
        self.client_id = client_id or register(tenant.platform).raise_for_status().json()["client_id"]
        self.verifier = secrets.token_urlsafe(48)

    def address(self, **changes):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).decode().rstrip("=")
        query = {"client_id": self.client_id, "redirect_uri": self.redirect, "resource": self.tenant.endpoint}
        query |= {"response_type": "code", "state": "s", "code_challenge": challenge, "code_challenge_method": "S256"}
        return f"{self.tenant.platform.url}/oauth/authorize?{urlencode(_given(query | changes), doseq=True)}"

    def code(self, **changes):
        return query_of(allow(self.session, self.address(**changes)))["code"]

    def post(self, endpoint, auth=None, **fields):
        address = f"{self.tenant.platform.url}/oauth/{endpoint}"
        return http.post(address, data=_given({"client_id": self.client_id} | fields), auth=auth)

    def exchange(self, code, **changes):
        fields = {"code": code, "code_verifier": self.verifier, "redirect_uri": self.redirect} | changes
        return self.post("token", grant_type="authorization_code", **fields)

    def refresh(self, token, **changes):
        return self.post("token", grant_type="refresh_token", refresh_token=token, **changes)

    def holder(self, response):
        """The tenant, as the client sees it with the tokens of that response."""
        assert response.status_code == 200, response.text
        self.tokens = response.json()
        return replace(self.tenant, key=self.tokens["access_token"])

    def connect(self):
        return self.holder(self.exchange(self.code()))


def _given(fields):
    return {name: value for name, value in fields.items() if value is not None}
