from typing import Any

from django.conf import settings
from django.http import HttpRequest
from unfold.sites import UnfoldAdminSite

from codemode_platform.console import navigation


class ConsoleSite(UnfoldAdminSite):
    """Has no model's pages: Django's model permissions span all tenants, and its forms would bypass the services."""

    def has_permission(self, request: HttpRequest) -> bool:
        """Anyone with an account may come in. Each page decides what they see."""
        return request.user.is_active

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        context: dict[str, Any] = super().each_context(request)
        context["has_company_sign_in"] = bool(settings.CODEMODE_OIDC)
        return context | navigation.frame(request, getattr(request, "caller", None))


site = ConsoleSite()
