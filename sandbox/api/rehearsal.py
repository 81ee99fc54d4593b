from typing import Any

import msgspec
from drf_spectacular.plumbing import resolve_type_hint
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from sandbox.rehearsal import Rehearsal, rehearse
from tenants.api.base import TenantViewSet
from tenants.api.policies import PolicySerializer
from tenants.callers import Power
from tenants.catalog.catalog import Catalog
from tenants.models import Policy, Tenant
from tenants.services.fields import refuse_unstorable
from tenants.services.policies import draft_policy

_SCHEMA = resolve_type_hint(Rehearsal)  # type: ignore[no-untyped-call]
_SCHEMA["properties"]["examples"]["items"]["properties"]["arguments"] = {
    "nullable": True,
    "description": "As the audit log keeps them.",
}


class DraftPolicySerializer(PolicySerializer):
    name = None  # type: ignore[assignment]

    class Meta(PolicySerializer.Meta):
        fields = list(Policy.SETTINGS)


class RehearsalViewSet(TenantViewSet[Policy]):
    model = Policy
    power = Power.ADMINISTER

    @extend_schema(request=DraftPolicySerializer, responses={200: _SCHEMA})
    def rehearse(self, request: Request, name: str, **address: Any) -> Response:
        """Which recent calls the policy would decide differently with these changes. It saves nothing.

        A policy that does not exist yet is tried on the calls made under any policy.
        """
        refuse_unstorable({"name": name})
        stored = Policy.objects.filter(name=name).first()
        policy = draft_policy(stored or Policy(), {"name": name, **self.body()})
        tools = Catalog.load(Tenant.objects.get(pk=self.caller.tenant_id)).tools.values()
        found = rehearse(self.caller, policy.spec(), {tool.name: tool.effect for tool in tools}, is_new=not stored)
        examples = [{**one, "arguments": msgspec.Raw(one["arguments"] or "null")} for one in found["examples"]]
        return Response({**found, "examples": examples})
