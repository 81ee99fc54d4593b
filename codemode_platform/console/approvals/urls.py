from django.urls import path

from codemode_platform.console.approvals import requests, settings

urlpatterns = [
    path("approvals/", requests.Requests.as_view(), name="approvals"),
    path("approvals/settings/", settings.Settings.as_view(), name="approval-settings"),
    path("approvals/<uuid:pk>/", requests.RequestPage.as_view(), name="approval"),  # as `Approval.link` has it
]
