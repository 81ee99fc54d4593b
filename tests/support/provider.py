"""An OAuth provider on loopback, with an MCP server and a REST API that take only its tokens."""

import base64
import hashlib
import json
import re
import secrets
import threading
from html import unescape
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.platform import http
from tests.support.upstream import READ, WRITE, LoopbackServer, QuietHandler, tool

CLIENT, SECRET = "registered-client", "the-clients-own-secret"
DOCUMENT = {
    "openapi": "3.0.3",
    "paths": {"/whoami": {"get": {"operationId": "whoami"}}, "/save": {"post": {"operationId": "save"}}},
}


class Provider(LoopbackServer):
    """A refresh token works once. Its two tools say whose token they got, and `save` is counted."""

    def __init__(self, host="127.0.0.1"):
        super().__init__(Handler, host)
        self.clients = {CLIENT: SECRET}
        self.codes, self.access, self.refresh, self.sessions = {}, {}, {}, {}
        self.grants, self.saved, self.revoked, self.requests = [], [], [], []
        self.advertised = {}  # overrides its metadata
        self.guards_document = False
        self.lifetime_s = 3600
        self.gate = threading.Event()  # holds the answer to a refresh
        self.gate.set()

    def source(self, kind, account, **oauth):
        if kind == "openapi":
            source = {"spec": f"{self.origin}/openapi.json", "base_url": self.origin}
            endpoints = {f"{name}_url": f"{self.origin}/{name}" for name in ("authorization", "token", "revocation")}
            oauth = {"client_id": CLIENT, "scopes": ["notes"], **(oauth or endpoints)}
        else:
            source = {"url": f"{self.origin}/mcp"}
            oauth = {"client_id": CLIENT, "issuer": self.origin} if account == "client" else oauth
        source |= {"client_secret": SECRET} if "client_id" in oauth else {}
        return {"name": "up", "kind": kind, "unannotated": "write", **source, "oauth": {"account": account, **oauth}}

    def stop(self):
        self.gate.set()
        super().stop()

    def issue(self, person):
        access, refresh = secrets.token_urlsafe(), secrets.token_urlsafe()
        self.access[access] = self.refresh[refresh] = person
        return {"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": self.lifetime_s}


def start_sign_in(session, tenant, source="up"):
    """Presses Connect, and returns the provider's address."""
    page = session.submit(f"t/{tenant.slug}/connections/{source}/")
    assert page.status_code == 200, session.get(page.headers["Location"].removeprefix("/console/")).text
    return unescape(re.search(r'href="([^"]+)" rel="noreferrer"', page.text)[1])


def approve(address, person):
    """Signs in at the provider, and returns the callback's address."""
    return http.get(f"{address}&person={person}").headers["Location"]


def connect(session, tenant, person):
    page = session.get(approve(start_sign_in(session, tenant), person), follow_redirects=True)
    assert "Connected up." in page.text


class Handler(QuietHandler):
    def do_GET(self):
        self.server.requests.append((self.command, path := urlsplit(self.path).path))
        query, body = dict(parse_qsl(urlsplit(self.path).query)), self.body()
        origin = self.server.origin
        if path == "/.well-known/oauth-protected-resource/mcp":
            self.send_json({"resource": f"{origin}/mcp", "authorization_servers": [origin]})
        elif path == "/.well-known/oauth-authorization-server":
            names = ("authorization", "token", "registration", "revocation")
            endpoints = {f"{name}_endpoint": f"{origin}/{name}" for name in names}
            metadata = {"issuer": origin, "code_challenge_methods_supported": ["S256"], **endpoints}
            self.send_json(metadata | self.server.advertised)
        elif path == "/openapi.json" and (self.person or not self.server.guards_document):
            self.send_json(DOCUMENT)
        elif path == "/registration":
            self.server.clients[client := secrets.token_hex(8)] = None
            self.send_json(json.loads(body) | {"client_id": client}, 201)
        elif path == "/authorization":
            self.server.codes[code := secrets.token_urlsafe()] = query
            answer = urlencode({"code": code, "state": query["state"]})
            self.reply(302, {"Location": f"{query['redirect_uri']}?{answer}"})
        elif path == "/token":
            self.token(dict(parse_qsl(body.decode())))
        elif path == "/revocation":
            self.server.revoked.append(self.server.refresh.pop(dict(parse_qsl(body.decode()))["token"]))
            self.reply(200)
        elif self.person is None:
            self.reply(401, {"WWW-Authenticate": "Bearer"})
        elif path == "/mcp":
            self.mcp(json.loads(body or "{}"))
        else:
            self.send_json(self.run(path[1:]))

    do_POST = do_DELETE = do_GET

    @property
    def person(self):
        return self.server.access.get(self.headers.get("Authorization", "").removeprefix("Bearer "))

    def send_json(self, value, status=200, headers=None):
        self.reply(status, {"Content-Type": "application/json", **(headers or {})}, json.dumps(value).encode())

    def token(self, form):
        provider, person = self.server, None
        client, secret = form.get("client_id"), form.get("client_secret")
        if basic := self.headers.get("Authorization"):
            client, secret = base64.b64decode(basic.removeprefix("Basic ")).decode().split(":")
        if provider.clients.get(client, "unknown") != secret:
            return self.send_json({"error": "invalid_client"}, 401)
        provider.grants.append(form["grant_type"])
        if form["grant_type"] == "client_credentials":
            person = client
        elif form["grant_type"] == "refresh_token":
            person = provider.refresh.pop(form["refresh_token"], None)
            provider.gate.wait(30)
        elif asked := provider.codes.pop(form["code"], None):
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
            given = {"code_challenge": proof.rstrip("="), "redirect_uri": form["redirect_uri"], "client_id": client}
            person = given.items() <= asked.items() and asked.get("person", "someone")
        return self.send_json(provider.issue(person)) if person else self.send_json({"error": "invalid_grant"}, 400)

    def run(self, name):
        if name == "save":
            self.server.saved.append(self.person)
        return {"person": self.person, "echo": self.headers["Authorization"]}

    def mcp(self, message):
        sessions, session, method = self.server.sessions, self.headers.get("Mcp-Session-Id"), message.get("method")
        if method == "initialize":
            sessions[session := secrets.token_hex(8)] = self.person
            result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
        elif sessions.get(session) != self.person:
            return self.reply(403 if session else 400)
        elif "id" not in message:
            if self.command == "DELETE":
                del sessions[session]
            return self.reply(202)
        elif method == "tools/list":
            result = {"tools": [tool("whoami", READ), tool("save", WRITE)]}
        else:
            result = {"structuredContent": self.run(message["params"]["name"])}
        answer = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return self.send_json(answer, headers={"Mcp-Session-Id": session})
