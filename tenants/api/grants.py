"""Who has access: keys, members, and invitations to become one."""

from datetime import datetime, timedelta
from typing import Annotated, Any, TypeVar

import msgspec
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from tenants.api.base import TenantViewSet
from tenants.api.parsing import typed, without_nulls
from tenants.callers import Power
from tenants.models import Invitation, Key, Member
from tenants.models.access import Grant
from tenants.services import keys, members

Granted = TypeVar("Granted", bound=Grant)

_EXPIRY = Annotated[datetime, msgspec.Meta(tz=True)] | None
_SECONDS = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_KEY_SETTINGS = ("name", "role", "policy", "expires_at")
_INVITATION_SETTINGS = ("name", "role", "policy")


class GrantSerializer(serializers.ModelSerializer[Granted]):
    policy = serializers.CharField(required=False, allow_null=True, help_text="Its name. Null once revoked.")


class SecretGrantSerializer(GrantSerializer[Granted]):
    # From the model, the schema would demand the very characters that its validator forbids.
    name = serializers.CharField(required=False, allow_blank=True, help_text="Whom or what it is for.")
    status = serializers.CharField(read_only=True, help_text="active, expired or revoked. Use revokes an invitation.")


class KeySerializer(SecretGrantSerializer[Key]):
    class Meta:
        model = Key
        fields = ["id", *_KEY_SETTINGS, "prefix", "status", "created_at", "last_used_at", "revoked_at"]


class NewKeySerializer(KeySerializer):
    secret = serializers.CharField(read_only=True, help_text="The key itself. It cannot be shown again.")

    class Meta(KeySerializer.Meta):
        fields = [*KeySerializer.Meta.fields, "secret"]


class RotationSerializer(serializers.Serializer[Any]):
    grace = serializers.IntegerField(
        default=0,
        min_value=0,
        max_value=int(keys.MAX_GRACE.total_seconds()),
        help_text="For how many seconds the old key works on.",
    )


class MemberSerializer(GrantSerializer[Member]):
    user = serializers.CharField(help_text="The account's name.")

    class Meta:
        model = Member
        fields = ["id", "user", "role", "policy", "created_at"]


class InvitationSerializer(SecretGrantSerializer[Invitation]):
    class Meta:
        model = Invitation
        fields = ["id", *_INVITATION_SETTINGS, "status", "created_at", "expires_at", "last_used_at", "revoked_at"]
        read_only_fields = ["expires_at"]


class NewInvitationSerializer(InvitationSerializer):
    link = serializers.CharField(read_only=True, help_text="Whoever first follows it joins. It cannot be shown again.")

    class Meta(InvitationSerializer.Meta):
        fields = [*InvitationSerializer.Meta.fields, "link"]


class GrantViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet[Granted]):
    power = Power.ADMINISTER
    lookup_value_converter = "int"

    def rows(self) -> QuerySet[Granted]:
        return super().rows().select_related("policy")


class KeyViewSet(GrantViewSet[Key]):
    """The tenant's keys, without their secrets. For admins."""

    model = Key
    serializer_class = KeySerializer

    @extend_schema(responses={201: NewKeySerializer})
    def create(self, request: Request, **address: Any) -> Response:
        """Create a key. Only this reply has its secret."""
        key, secret = keys.create_key(self.caller, **without_nulls(self._settings()))
        return self.show(key, 201, secret=secret)

    def partial_update(self, request: Request, **address: Any) -> Response:
        """Change a key's name, role, policy or expiry."""
        keys.change_key(self.caller, key := self.get_object(), self._settings())
        return self.show(key)

    def destroy(self, request: Request, **address: Any) -> Response:
        """Revoke a key, within a second. It stays listed, since the history names it."""
        keys.revoke(self.caller, self.get_object())
        return Response(status=204)

    @extend_schema(request=RotationSerializer, responses={201: NewKeySerializer})
    @action(detail=True, methods=["post"])
    def rotate(self, request: Request, **address: Any) -> Response:
        """Replace a key with a new one of the same settings and lifetime."""
        seconds = typed(without_nulls(self.body(["grace"])), grace=_SECONDS).get("grace", 0)
        successor, secret = keys.rotate_key(self.caller, self.get_object(), timedelta(seconds=seconds))
        return self.show(successor, 201, secret=secret)

    def _settings(self) -> dict[str, Any]:
        return typed(self.body(_KEY_SETTINGS), policy=str | None, expires_at=_EXPIRY)


class MemberViewSet(GrantViewSet[Member]):
    """The people who can sign in to the tenant's console. For admins."""

    model = Member
    serializer_class = MemberSerializer

    def rows(self) -> QuerySet[Member]:
        return super().rows().select_related("user")

    def create(self, request: Request, **address: Any) -> Response:
        """Add an existing account. Only an operator can: an admin invites."""
        values = typed(without_nulls(self.body()), user=str)
        return self.show(members.add_member(self.caller, values.pop("user", ""), values), 201)

    def partial_update(self, request: Request, **address: Any) -> Response:
        """Change a member's role or policy."""
        members.change_member(self.caller, member := self.get_object(), self.body())
        return self.show(member)

    def destroy(self, request: Request, **address: Any) -> Response:
        """Remove a member. The account stays."""
        members.remove_member(self.caller, self.get_object())
        return Response(status=204)


class InvitationViewSet(GrantViewSet[Invitation]):
    """Invitations, without their links. For admins."""

    model = Invitation
    serializer_class = InvitationSerializer

    @extend_schema(responses={201: NewInvitationSerializer})
    def create(self, request: Request, **address: Any) -> Response:
        """Invite a member. Only this reply has the link."""
        values = typed(without_nulls(self.body(_INVITATION_SETTINGS)), policy=str)
        invitation, link = members.invite(self.caller, **values)
        return self.show(invitation, 201, link=link)

    def destroy(self, request: Request, **address: Any) -> Response:
        """Withdraw an invitation."""
        keys.revoke(self.caller, self.get_object())
        return Response(status=204)
