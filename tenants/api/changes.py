from django_filters import rest_framework as filters
from rest_framework import mixins, serializers

from tenants.api.base import TenantViewSet
from tenants.callers import Power
from tenants.models import Change


class ChangeSerializer(serializers.ModelSerializer[Change]):
    class Meta:
        model = Change
        fields = ["id", "at", "actor", "actor_name", "via", "action", "kind", "name", "fields"]


class ChangeFilter(filters.FilterSet):
    actor = filters.CharFilter(help_text="Such as key:12 or user:3.")
    via = filters.CharFilter(help_text="console, api or command.")
    action = filters.ChoiceFilter(choices=Change.Action.choices)
    kind = filters.CharFilter(help_text="Such as policy or key.")
    name = filters.CharFilter(help_text="Of what was changed.")


class ChangeViewSet(mixins.ListModelMixin, TenantViewSet[Change]):
    """Who changed what in the configuration, newest first. For auditors and admins."""

    model = Change
    power = Power.AUDIT
    serializer_class = ChangeSerializer
    filterset_class = ChangeFilter
