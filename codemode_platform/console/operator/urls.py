from django.urls import path

from codemode_platform.console.access.changes import AllChanges
from codemode_platform.console.operator import guardrails, keys, tenants, users

urlpatterns = [
    path("tenants/", tenants.Tenants.as_view(), name="tenants"),
    path("tenants/add/", tenants.AddTenant.as_view(), name="tenant-add"),
    path("t/<slug:tenant>/limits/", tenants.ChangeTenant.as_view(), name="tenant"),
    path("t/<slug:tenant>/limits/suspend/", tenants.Suspend.as_view(), name="tenant-suspend"),
    path("t/<slug:tenant>/limits/delete/", tenants.DeleteTenant.as_view(), name="tenant-delete"),
    path("guardrails/", guardrails.GuardrailsPage.as_view(), name="guardrails"),
    path("users/", users.Users.as_view(), name="users"),
    path("users/add/", users.AddUser.as_view(), name="user-add"),
    path("users/<int:id>/", users.ChangeUser.as_view(), name="user"),
    path("keys/", keys.OperatorKeys.as_view(), name="operator-keys"),
    path("keys/add/", keys.AddOperatorKey.as_view(), name="operator-key-add"),
    path("keys/<int:id>/revoke/", keys.RevokeOperatorKey.as_view(), name="operator-key-revoke"),
    path("changes/", AllChanges.as_view(), name="all-changes"),
]
