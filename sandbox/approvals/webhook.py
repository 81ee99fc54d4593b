"""Announces each request to its tenant's webhook, at least once, signed as Standard Webhooks lays down."""

import asyncio
import base64
import hmac
import time
import uuid
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

import msgspec
from django.conf import settings
from django.utils import timezone

from sandbox.models import Approval
from tenants.database import in_thread
from tenants.encryption import DecryptionError
from tenants.models import ApprovalSettings
from tenants.scoping import every_tenant, tenant_scope
from tenants.sources.base import CallError
from tenants.sources.egress import GuardedClient
from tenants.tasks import spawn

TIMEOUT_S = 10
RETRY_AFTER_S = (15, 60, 300, 1800, 7200)
MAX_AT_ONCE = 50


class _Announcement(NamedTuple):
    tenant_id: int
    id: uuid.UUID
    url: str
    secret: str
    egress_allow: list[str]
    body: bytes


async def announce_due() -> None:
    for announcement in await in_thread(_claim_due)():
        spawn(_deliver(announcement))


def _claim_due() -> list[_Announcement]:
    """Moving a request's next time on claims it, so that one node alone sends it."""
    claimed = []
    with every_tenant():  # upkeep that no tenant asks for
        due = Approval.objects.filter(announce_at__lte=timezone.now()).select_related("tenant").order_by("announce_at")
        for approval in due.defer("encrypted_arguments")[:MAX_AT_ONCE]:
            tries = approval.announcements
            again = timezone.now() + timedelta(seconds=RETRY_AFTER_S[tries]) if tries < len(RETRY_AFTER_S) else None
            if due.filter(pk=approval.pk, announcements=tries).update(announce_at=again, announcements=tries + 1):
                with suppress(DecryptionError):
                    if hook := ApprovalSettings.of(approval.tenant_id).webhook():
                        allowed = [*settings.CODEMODE_EGRESS_ALLOW, *approval.tenant.egress_allow]
                        address = (hook["url"], hook["secret"], allowed)
                        claimed.append(_Announcement(approval.tenant_id, approval.pk, *address, _body(approval)))
    return claimed


def _body(approval: Approval) -> bytes:
    """Without the arguments: they are for admins, and a webhook often ends in a chat room."""
    fields = ("id", "tool", "rule", "caller", "caller_name", "expires_at", "link")
    data = {name: getattr(approval, name) for name in fields}
    data |= {"tenant": approval.tenant.slug, "execution": approval.execution_id}
    return msgspec.json.encode({"type": "approval.requested", "timestamp": approval.requested_at, "data": data})


def _signed_headers(announcement: _Announcement) -> dict[str, str]:
    key = announcement.secret.encode()
    if key.startswith(b"whsec_"):
        key = base64.b64decode(key.removeprefix(b"whsec_"))
    now = int(time.time())
    signature = hmac.digest(key, f"{announcement.id}.{now}.".encode() + announcement.body, "sha256")
    return {
        "Content-Type": "application/json",
        "webhook-id": str(announcement.id),
        "webhook-timestamp": str(now),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


async def _deliver(announcement: _Announcement) -> None:
    url, client = announcement.url, GuardedClient("webhook", announcement.url, announcement.egress_allow)
    try:
        sending = client.request("POST", url, _signed_headers(announcement), announcement.body)
        async with asyncio.timeout(TIMEOUT_S), sending as response:
            problem = "" if 200 <= response.status < 300 else f"It answered with status {response.status}."
    except CallError as error:
        problem = error.message.replace("Source webhook", "It", 1)
    except TimeoutError:
        problem = f"It did not answer in {TIMEOUT_S} s."
    finally:
        await client.close()
    await in_thread(_note)(announcement, problem)


def _note(announcement: _Announcement, problem: str) -> None:
    with tenant_scope(announcement.tenant_id):
        ApprovalSettings.objects.exclude(webhook_problem=problem).update(webhook_problem=problem)
        if not problem:
            Approval.objects.filter(pk=announcement.id).update(announce_at=None)
