"""The URLs in settings."""

import re
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError


def site_of(url: str) -> str:
    """Its scheme, host and port, as they are written."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def check_url(name: str, url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"\s", url)
    except ValueError:
        valid = False
    if not valid:
        raise ValidationError(f"{name}: Give a whole address, starting with https:// or http://.")
    if parts.username is not None:
        raise ValidationError(f"{name}: Move the user name and password to an Authorization header.")
