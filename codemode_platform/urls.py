from django.urls import include, path
from django.views.generic import RedirectView

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index"), name="root"),
    path("console/", include("codemode_platform.console.urls")),
    path("api/", include("codemode_platform.api.urls")),
    path("", include("codemode_platform.oauth.urls")),
]

handler403 = "codemode_platform.console.accounts.views.forbidden"
handler404 = "codemode_platform.console.accounts.views.not_found"
