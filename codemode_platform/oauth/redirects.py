"""Where a browser may be sent with a code."""

import re
from urllib.parse import urlsplit

from oauthlib.uri_validate import is_absolute_uri

MAX_CHARS = 1000
LOOPBACK = ("127.0.0.1", "::1", "localhost")
# A browser runs, reads or fetches these itself, rather than hand them to an application.
_BROWSER_SCHEMES = re.compile(r"javascript|vbscript|data|file|filesystem|blob|about|view-source|jar|intent|ftp|wss?")


def redirect_problem(uri: str) -> str | None:
    if len(uri) > MAX_CHARS:
        return f"is longer than {MAX_CHARS} characters"
    try:
        parts = urlsplit(uri)
        _ = parts.port
    except ValueError:
        return "has an invalid host or port"
    if _BROWSER_SCHEMES.fullmatch(parts.scheme):
        return f"uses the scheme {parts.scheme}:"
    if "#" in uri or "@" in parts.netloc:
        return "has a fragment or a user name"
    if not re.fullmatch(r"[!-~]+", uri) or not is_absolute_uri(uri) or (parts.scheme == "https" and not parts.hostname):
        return "is not an absolute URI"
    if parts.scheme == "http" and parts.hostname not in LOOPBACK:
        return "must use https, as it is not on loopback"
    return None


def destination(uri: str) -> str:
    """In words for the person who decides."""
    parts = urlsplit(uri)
    if parts.scheme not in ("http", "https"):  # it may be a browser, or a site that has claimed the scheme
        return f"whatever opens {parts.scheme}: links on your device"
    # Any program can listen there, and present a well-known client's id.
    return "whichever program is listening on your device" if parts.hostname in LOOPBACK else str(parts.hostname)
