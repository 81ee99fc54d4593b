from django.urls import path

from codemode_platform.console.unbuilt import Unbuilt

urlpatterns = [
    path("", Unbuilt.as_view(), name="overview"),
    path("executions/", Unbuilt.as_view(), name="executions"),
    path("playground/", Unbuilt.as_view(), name="playground"),
]
