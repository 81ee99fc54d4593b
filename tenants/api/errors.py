"""The API's one error shape: {"error": {"code", "message", "fields"?}}."""

from typing import Any

from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework.exceptions import ValidationError
from rest_framework.response import Response
from rest_framework.views import exception_handler


def handle_exception(exception: Exception, context: dict[str, Any]) -> Response | None:
    response = exception_handler(exception, context)
    if response is None:
        return None
    if isinstance(exception, ValidationError):
        message = "; ".join(f"{name}: {' '.join(map(str, problems))}" for name, problems in response.data.items())
        response.data = {"error": {"code": "invalid", "message": message, "fields": response.data}}
    else:
        detail = response.data["detail"]
        response.data = {"error": {"code": detail.code, "message": str(detail)}}
    return response


@csrf_exempt
def not_found(request: HttpRequest) -> JsonResponse:
    message = "There is nothing at this address." + (
        "" if request.path.endswith("/") else " Addresses end with a slash."
    )
    return JsonResponse({"error": {"code": "not_found", "message": message}}, status=404)
