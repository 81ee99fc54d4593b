"""Deletes what has expired. None of it is a change for servers to reload."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.contrib.sessions.models import Session
from django.db import DatabaseError
from django.utils import timezone
from oauth2_provider.models import Application

from tenants.database import in_thread
from tenants.models import ClientGrant, ClientToken
from tenants.scoping import every_tenant
from tenants.tasks import spawn

INTERVAL_S = 600
BATCH = 500  # keeps each write short


@contextmanager
def pruning_in_background() -> Iterator[None]:
    task = spawn(_prune_forever())
    try:
        yield
    finally:
        task.cancel()


async def _prune_forever() -> None:
    while True:
        with suppress(DatabaseError):  # the audit writer reports it
            await in_thread(prune)()
        await asyncio.sleep(INTERVAL_S)


def prune() -> None:
    now = timezone.now()
    with every_tenant():  # upkeep that no tenant asks for
        for expired in (
            ClientToken.objects.filter(expires_at__lt=now),
            ClientGrant.objects.filter(expires_at__lt=now),
            Application.objects.filter(registration__kept_until__lt=now),
            Session.objects.filter(expire_date__lt=now),
        ):
            while batch := list(expired.values_list("pk", flat=True)[:BATCH]):
                expired.filter(pk__in=batch).delete()
