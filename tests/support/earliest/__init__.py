"""A data folder that the first schema made, and the proof that an installation still holds all that it held."""

import fcntl
import json
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.approvals import decide, pending
from tests.support.console import Session
from tests.support.oauth import Flow, knock
from tests.support.platform import Tenant, http
from tests.support.provider import Provider
from tests.support.upstream import Upstream

FOLDER = Path(__file__).parent
FACTS = json.loads((FOLDER / "facts.json").read_text())


def unpack(data):
    data.mkdir(exist_ok=True)
    (data / "secret_key").write_text(FACTS["secret_key"])
    with closing(sqlite3.connect(data / "codemode.sqlite3")) as database:
        database.executescript((FOLDER / "database.sql").read_text())


class Crm(Upstream):
    def result(self, method, params, headers):
        self.authorization = headers.get("Authorization")
        return super().result(method, params, headers)


def _listening_at(origin, server_class):
    class Fixed(server_class):
        def server_bind(self):
            self.server_address = ("127.0.0.1", urlsplit(origin).port)
            super().server_bind()

    return Fixed()


@contextmanager
def its_sources():
    """Credentials are bound to these addresses, so tests take turns at them."""
    with open(Path(tempfile.gettempdir(), "codemode-test-earliest.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with _listening_at(FACTS["upstream"], Crm) as crm, _listening_at(FACTS["provider"], Provider) as provider:
            provider.access[FACTS["provider_token"]] = "ada"
            yield crm


def assert_whole(platform):
    """Serves it, and uses it up."""
    agent, admin, revoked, operator = (
        Tenant(platform, "acme", FACTS[f"{name}_key"]) for name in ("agent", "admin", "revoked", "operator")
    )
    with its_sources() as crm, platform.serving():
        assert "Password" not in platform.output
        for kind in ("executions", "calls"):
            rows = admin.rows(f"{kind}/")
            assert [{name: row[name] for name in FACTS[kind][0]} for row in rows] == FACTS[kind]  # fields may be added
        assert knock(revoked).status_code == 401
        assert http.get(f"{platform.url}/api/v1/tenants/", headers=operator.headers).status_code == 200

        assert agent.execute("await callTool('crm_save', {n: 3})").value == {"n": 3}
        assert crm.authorization == "Bearer the-earliest-credential"
        hook = {"webhook": {"url": f"{FACTS['upstream']}/hook", "secret": "the earliest webhook secret"}}
        changes = admin.rows("changes/")
        address = f"{platform.url}/api/v1/tenants/acme/approval-settings/"
        http.patch(address, json=hook, headers=admin.headers).raise_for_status()
        assert admin.rows("changes/") == changes  # so the webhook was this one already

        flow = Flow(agent, Session(platform, FACTS["member"]), FACTS["client_id"])
        member = flow.holder(flow.refresh(FACTS["refresh_token"]))
        assert member.execute("await callTool('up_whoami')").value["person"] == "ada"

        crm.calls.clear()
        decide(admin, pending(admin)[0], "approve").raise_for_status()
        assert agent.call("execute", resume=FACTS["paused"]).value == [{"n": 1}, {"n": 2}]
        assert crm.calls == [("wipe", {"n": 2})]
