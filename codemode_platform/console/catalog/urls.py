from django.urls import path

from codemode_platform.console.unbuilt import Unbuilt

urlpatterns = [
    path("sources/", Unbuilt.as_view(), name="sources"),
    path("sources/add/", Unbuilt.as_view(), name="source-add"),
    path("tools/", Unbuilt.as_view(), name="tools"),
    path("tools/<path:name>/", Unbuilt.as_view(), name="tool"),
]
