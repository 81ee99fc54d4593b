from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from tenants.api.base import TenantViewSet
from tenants.callers import Power
from tenants.models import Policy
from tenants.services.policies import delete_policy, save_policy


@extend_schema_field(
    {
        "type": "object",
        "required": ["tools", "action"],
        "properties": {
            "tools": {
                "oneOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}],
                "description": "A pattern such as crm_*, or several.",
            },
            "action": {"type": "string", "enum": ["allow", "approve", "deny"]},
            "when": {
                "type": "string",
                "nullable": True,
                "description": "A condition in CEL over args, tool, effect and caller, such as args.amount > 100.",
            },
        },
    }
)
class RuleField(serializers.JSONField):
    pass


class PolicySerializer(serializers.ModelSerializer[Policy]):
    name = serializers.CharField(help_text="Letters, digits, ., - and _.")  # a schema's \w would mean only ASCII
    always_visible = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="Tools that clients can call directly."
    )
    rules = serializers.ListField(child=RuleField(), required=False, help_text="The first match wins. No match allows.")

    class Meta:
        model = Policy
        fields = ["name", *Policy.SETTINGS]


class PolicyViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet[Policy]):
    """What scripts may do, and within which limits. For admins."""

    model = Policy
    power = Power.ADMINISTER
    serializer_class = PolicySerializer
    ordering = lookup_field = "name"

    def create(self, request: Request, **address: Any) -> Response:
        """Create a policy."""
        return self.show(save_policy(self.caller, None, self.body()), 201)

    def partial_update(self, request: Request, **address: Any) -> Response:
        """Change a policy. It applies within a second."""
        return self.show(save_policy(self.caller, self.get_object(), self.body()))

    def destroy(self, request: Request, **address: Any) -> Response:
        """Delete a policy that no key, member or invitation uses."""
        delete_policy(self.caller, self.get_object())
        return Response(status=204)
