"""The API's one error shape: {"error": {"code", "message", "fields"?}}."""

import logging
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, SuspiciousOperation, ValidationError
from django.db import DatabaseError
from django.http import Http404, HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework import exceptions

from tenants.encryption import DecryptionError
from tenants.services.fields import by_field

logger = logging.getLogger(__name__)


def handle_exception(exception: Exception, context: dict[str, Any]) -> JsonResponse:
    status, error = describe(exception)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JsonResponse({"error": error}, status=status, headers=headers)


def describe(exception: Exception) -> tuple[int, dict[str, Any]]:
    """The status and the error. A failure of the server's own is logged, and its details stay out of the reply."""
    match exception:
        case exceptions.ValidationError(detail=dict(fields)):  # from a filter
            return describe(ValidationError([f"{name}: {text}" for name, texts in fields.items() for text in texts]))
        case ValidationError():
            named = {name: texts for name, texts in by_field(exception).items() if name != NON_FIELD_ERRORS}
            return 400, {**_error("invalid", " ".join(exception.messages)), "fields": named}
        case DecryptionError():
            return 400, _error("invalid", f"The source cannot be used: {exception}. Give them again.")
        case SuspiciousOperation():  # Django's bounds on fields and files
            return 400, _error("parse_error", str(exception))
        case PermissionDenied():
            return 403, _error("permission_denied", str(exception))
        case Http404():
            return 404, _error("not_found", "There is nothing at this address.")
        case exceptions.APIException():
            return exception.status_code, _error(exception.default_code, str(exception.detail))
        case DatabaseError():
            logger.error("A request to the API met a database failure", exc_info=exception)
            return 503, _error("unavailable", "The database is unavailable. Try again shortly.")
    logger.error("A request to the API failed", exc_info=exception)
    return 500, _error("internal_error", "The server failed. Its log has the cause.")


def _error(code: str, message: str) -> dict[str, Any]:
    return {"code": code, "message": message}


@csrf_exempt
def not_found(request: HttpRequest) -> JsonResponse:
    status, error = describe(Http404())
    if not request.path.endswith("/"):
        error["message"] += " Addresses end with a slash."
    return JsonResponse({"error": error}, status=status)
