from django.urls import path

from codemode_platform.console.unbuilt import Unbuilt

urlpatterns = [
    path("policies/", Unbuilt.as_view(), name="policies"),
    path("keys/", Unbuilt.as_view(), name="keys"),
    path("members/", Unbuilt.as_view(), name="members"),
    path("changes/", Unbuilt.as_view(), name="changes"),
]
