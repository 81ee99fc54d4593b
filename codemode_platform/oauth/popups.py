"""A hosted client may open the sign-in in a popup, and wait to hear from it."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpResponseBase


def keeps_opener(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Django's default policy makes the popup look closed to the client. One such response on the way is enough."""

    @wraps(view)
    def wrapper(*args: Any, **kwargs: Any) -> HttpResponseBase:
        response = view(*args, **kwargs)
        response["Cross-Origin-Opener-Policy"] = "unsafe-none"
        return response

    return wrapper
