"""Clients whose id is the address of their metadata. The toolkit's fetcher would go around the egress guard."""

import asyncio
import re
from datetime import timedelta
from urllib.parse import urlsplit

from asgiref.sync import async_to_sync
from django.conf import settings
from django.db import transaction
from django.utils import timezone
from oauth2_provider.models import Application

from codemode_platform.oauth.clients import MAX_METADATA_BYTES, ClientRefused, read_metadata
from codemode_platform.oauth.models import Registration
from codemode_platform.oauth.redirects import redirect_problem
from tenants.sources.base import CallError
from tenants.sources.egress import GuardedClient

FETCH_TIMEOUT_S = 5
FRESH_FOR = timedelta(minutes=5)
MAX_ADDRESS_CHARS = 255


def load_document(client_id: str) -> None:
    """Brings the client's row up to date, or raises ClientRefused."""
    if len(client_id) > MAX_ADDRESS_CHARS or redirect_problem(client_id) or not _has_plain_path(client_id):
        raise ClientRefused(f"Its address must be a plain https URL with a path, in {MAX_ADDRESS_CHARS} characters.")
    now = timezone.now()
    if Application.objects.filter(client_id=client_id, cimd_expires_at__gt=now).exists():
        return
    metadata = read_metadata(async_to_sync(_fetch)(client_id))
    if metadata.client_id != client_id:
        raise ClientRefused("Its client_id is not its own address.")
    metadata.auth_method(["none"], default="none")  # a public document can hold no secret
    fields = {"registration_source": Application.RegistrationSource.CIMD, "cimd_expires_at": now + FRESH_FOR}
    with transaction.atomic():
        application, _ = Application.objects.update_or_create(
            client_id=client_id, defaults=metadata.application_fields() | fields
        )
        Registration.objects.get_or_create(
            application=application, defaults={"kept_until": now + Registration.UNUSED_LIFE}
        )


def _has_plain_path(url: str) -> bool:
    path = urlsplit(url).path
    return len(path) > 1 and not re.search(r"/\.\.?(/|$)", path)


async def _fetch(url: str) -> bytes:
    client = GuardedClient("metadata", url, settings.CODEMODE_EGRESS_ALLOW)
    try:
        async with (
            asyncio.timeout(FETCH_TIMEOUT_S),
            client.request("GET", url, {"Accept": "application/json"}, follow=False) as response,
        ):
            if response.status != 200:
                raise ClientRefused(f"Its server answered with status {response.status}.")
            return await client.read(response, MAX_METADATA_BYTES)
    except TimeoutError:
        raise ClientRefused(f"It did not arrive within {FETCH_TIMEOUT_S} s.") from None
    except CallError as error:
        too_large = f"It is larger than {MAX_METADATA_BYTES} bytes."
        raise ClientRefused(too_large if error.code == "too_large" else str(error)) from None
    finally:
        await client.close()
