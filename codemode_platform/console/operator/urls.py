from django.urls import path

from codemode_platform.console.unbuilt import Unbuilt

urlpatterns = [
    path("tenants/", Unbuilt.as_view(), name="tenants"),
    path("t/<slug:tenant>/limits/", Unbuilt.as_view(), name="tenant"),
    path("users/", Unbuilt.as_view(), name="users"),
    path("changes/", Unbuilt.as_view(), name="all-changes"),
]
