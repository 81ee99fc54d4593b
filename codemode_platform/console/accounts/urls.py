from django.contrib.auth.forms import AuthenticationForm
from django.urls import include, path
from django.views.generic import RedirectView

from codemode_platform.console.site import site

site.login_form = AuthenticationForm

# Unfold's templates look these up in the admin's namespace.
_frame = [
    path("", RedirectView.as_view(pattern_name="tenants"), name="index"),
    path("login/", site.login, name="login"),
    path("logout/", site.admin_view(site.logout), name="logout"),
    path("password/", site.admin_view(site.password_change), name="password_change"),
    path("password/done/", site.admin_view(site.password_change_done), name="password_change_done"),
    path("search/", site.admin_view(site.search), name="search"),
]

urlpatterns = [path("", include((_frame, "admin")))]
