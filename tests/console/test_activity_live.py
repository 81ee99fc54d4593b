import asyncio
from contextlib import asynccontextmanager

import aiohttp
import pytest

from tests.support.console import Session, member_session
from tests.support.processes import in_background


@asynccontextmanager
async def live(tenant, session, origin=None):
    headers = {"Cookie": f"sessionid={session.cookies.get('sessionid')}", "Origin": origin or tenant.platform.url}
    async with (
        asyncio.timeout(15),
        aiohttp.ClientSession(headers=headers) as client,
        client.ws_connect(f"{tenant.platform.url}/console/t/{tenant.slug}/live") as socket,
    ):
        yield socket


def test_a_page_hears_of_executions_that_it_may_see_until_its_session_ends(make_tenant):
    from django.contrib.sessions.models import Session as StoredSession

    tenant = make_tenant()
    auditor, agent = member_session(tenant, "auditor"), member_session(tenant, "agent")
    sessions = StoredSession.objects.filter(pk__in=[one.cookies["sessionid"] for one in (auditor, agent)])

    async def watch():
        async with live(tenant, auditor) as everything, live(tenant, agent) as own:
            assert await everything.receive_json() == await own.receive_json() == {"newest": None}
            tenant.execute("return 1")
            assert await everything.receive_json() == {"newest": tenant.rows("executions/")[0]["id"]}
            async with live(tenant, agent) as own_again:
                assert await own_again.receive_json() == {"newest": None}
            in_background(sessions.delete).result()
            assert (await own.receive()).data == 4403

    asyncio.run(watch())


def test_strangers_and_other_origins_are_refused(platform, make_tenant):
    tenant = make_tenant()
    admin, outsider = member_session(tenant, "admin"), member_session(make_tenant(), "admin")

    async def connect(session, origin):
        async with live(tenant, session, origin):
            pass

    for session, origin in ((Session(platform), None), (outsider, None), (admin, "http://127.0.0.1"), (admin, "null")):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            asyncio.run(connect(session, origin))


def test_a_large_message_closes_the_socket(make_tenant):
    tenant = make_tenant()
    admin = member_session(tenant, "admin")

    async def send():
        async with live(tenant, admin) as socket:
            await socket.send_str("x" * 70_000)
            async for _ in socket:
                pass
            return socket.closed

    assert asyncio.run(send())
