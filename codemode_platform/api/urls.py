from django.urls import include, path, re_path
from rest_framework.routers import SimpleRouter

from codemode_platform.api.docs import DocsView, SchemaView
from sandbox.api.approvals import ApprovalViewSet
from sandbox.api.history import CallViewSet, ExecutionCallViewSet, ExecutionViewSet
from sandbox.api.rehearsal import RehearsalViewSet
from sandbox.api.statistics import StatisticsViewSet
from tenants.api.changes import ChangeViewSet
from tenants.api.errors import not_found
from tenants.api.governance import ApprovalSettingsViewSet, GuardrailsViewSet, ToolChangeViewSet
from tenants.api.grants import InvitationViewSet, KeyViewSet, MemberViewSet
from tenants.api.policies import PolicyViewSet
from tenants.api.sources import SourceViewSet
from tenants.api.tenants import TenantsViewSet
from tenants.api.tools import ToolViewSet

TENANT = "tenants/<slug:tenant>"
SETTINGS = {"get": "retrieve", "patch": "partial_update"}

api = SimpleRouter(use_regex_path=False)
api.register("tenants", TenantsViewSet, "api-tenant")
api.register(f"{TENANT}/executions", ExecutionViewSet, "api-execution")
api.register(f"{TENANT}/executions/<uuid:execution>/calls", ExecutionCallViewSet, "api-execution-call")
api.register(f"{TENANT}/calls", CallViewSet, "api-call")
api.register(f"{TENANT}/approvals", ApprovalViewSet, "api-approval")
api.register(f"{TENANT}/sources", SourceViewSet, "api-source")
api.register(f"{TENANT}/tools", ToolViewSet, "api-tool")
api.register(f"{TENANT}/tool-changes", ToolChangeViewSet, "api-tool-change")
api.register(f"{TENANT}/policies", PolicyViewSet, "api-policy")
api.register(f"{TENANT}/keys", KeyViewSet, "api-key")
api.register(f"{TENANT}/members", MemberViewSet, "api-member")
api.register(f"{TENANT}/invitations", InvitationViewSet, "api-invitation")
api.register(f"{TENANT}/changes", ChangeViewSet, "api-change")

urlpatterns = [
    path("v1/", include(api.urls)),
    path(f"v1/{TENANT}/statistics/", StatisticsViewSet.as_view({"get": "retrieve"}), name="api-statistics"),
    path(
        f"v1/{TENANT}/policies/<str:name>/rehearse/",
        RehearsalViewSet.as_view({"post": "rehearse"}),
        name="api-policy-rehearse",
    ),
    path(
        f"v1/{TENANT}/approval-settings/", ApprovalSettingsViewSet.as_view({**SETTINGS}), name="api-approval-settings"
    ),
    path("v1/guardrails/", GuardrailsViewSet.as_view({**SETTINGS}), name="api-guardrails"),
    path("v1/schema/", SchemaView.as_view(), name="api-schema"),
    path("v1/docs/", DocsView.as_view(), name="api-docs"),
    re_path(r"", not_found, name="api-not-found"),
]
