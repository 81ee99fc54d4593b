from django.urls import path, re_path

from codemode_platform.oauth import consent, endpoints, pages
from codemode_platform.oauth.resources import ENDPOINT

urlpatterns = [
    re_path(
        rf"^\.well-known/oauth-protected-resource{ENDPOINT}$",
        endpoints.ResourceMetadata.as_view(),
        name="oauth-resource",
    ),
    path(".well-known/oauth-authorization-server", endpoints.ServerMetadata.as_view(), name="oauth-server"),
    path("oauth/authorize", consent.Consent.as_view(), name="oauth-authorization"),
    path("oauth/register", endpoints.Register.as_view(), name="oauth-registration"),
    path("oauth/token", endpoints.Token.as_view(), name="oauth-token"),
    path("oauth/revoke", endpoints.Revoke.as_view(), name="oauth-revocation"),
    path("console/t/<slug:tenant>/clients/", pages.Clients.as_view(), name="clients"),
    path("console/t/<slug:tenant>/clients/<int:id>/revoke/", pages.RevokeClient.as_view(), name="client-revoke"),
]
