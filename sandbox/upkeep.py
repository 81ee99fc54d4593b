"""What a server does unasked. Every step claims its rows, so that any number of nodes can run it."""

import asyncio
import logging

from django.db import DatabaseError

from sandbox.approvals.deciding import expire
from sandbox.approvals.webhook import announce_due
from sandbox.audit.retention import prune_forever
from tenants.database import in_thread

logger = logging.getLogger(__name__)

APPROVALS_INTERVAL_S = 1


async def keep_up() -> None:
    await asyncio.gather(prune_forever(), _tend_approvals())


async def _tend_approvals() -> None:
    while True:
        await asyncio.sleep(APPROVALS_INTERVAL_S)
        try:
            await in_thread(expire)()
            await announce_due()
        except DatabaseError:
            pass  # the audit writer reports it
        except Exception:
            logger.exception("Tending the approvals failed")
