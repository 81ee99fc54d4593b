from django.contrib.auth.views import LogoutView
from django.urls import include, path

from codemode_platform.console.accounts import company, views

# Unfold's templates look these up in the admin's namespace.
_frame = [
    path("", views.Home.as_view(), name="index"),
    path("login/", views.SignIn.as_view(), name="login"),
    path("logout/", LogoutView.as_view(next_page="admin:login"), name="logout"),
    path("password/", views.ChangePassword.as_view(), name="password_change"),
]

urlpatterns = [
    path("", include((_frame, "admin"))),
    path("join/<slug:secret>/", views.Join.as_view(), name="join"),
    path("company/", company.Begin.as_view(), name="company-sign-in"),
    path("company/callback/", company.Finish.as_view(), name="company-callback"),
]
