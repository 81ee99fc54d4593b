"""What a request looked like before the proxies in front of this server."""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse


def client_address(request: HttpRequest) -> str:
    """Each proxy appends the address that it saw. Anything before those is the client's own claim."""
    forwarded = request.headers.get("X-Forwarded-For", "").replace(",", " ").split()
    addresses = [*forwarded, str(request.META.get("REMOTE_ADDR", ""))]
    return addresses[max(0, len(addresses) - 1 - settings.CODEMODE_PROXIES)]


def assume_https(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Behind a proxy that does not name the scheme, the redirect to HTTPS would never end."""

    def middleware(request: HttpRequest) -> HttpResponse:
        request.META.setdefault("HTTP_X_FORWARDED_PROTO", "https")
        return get_response(request)

    return middleware
