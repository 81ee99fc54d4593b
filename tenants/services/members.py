from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from tenants.callers import Caller, Power, Role
from tenants.models import Invitation, Member, Policy
from tenants.scoping import every_tenant, tenant_scope
from tenants.services import changes
from tenants.services.fields import fill
from tenants.services.keys import issue
from tenants.services.policies import find_policy

INVITATION_LIFE = timedelta(days=7)


def invite(
    caller: Caller, *, name: str = "", role: str = Role.AGENT.value, policy: str = Policy.DEFAULT_NAME
) -> tuple[Invitation, str]:
    """Returns the invitation and its link, which cannot be had again. `name` says whom it is meant for."""
    caller.require(Power.ADMINISTER, "invite members")
    invitation = Invitation(tenant_id=caller.tenant_id, policy=find_policy(policy))
    fill(invitation, {"name": name, "role": role}, ("name", "role"))
    secret = issue(caller, invitation, timezone.now() + INVITATION_LIFE)
    return invitation, f"{settings.CODEMODE_PUBLIC_URL}/console/join/{secret}/"


def find_invitation(secret: str) -> Invitation | None:
    """Needs no scope. None unless it can still be used."""
    with every_tenant():  # the secret is what establishes the tenant
        found = Invitation.objects.select_related("tenant").filter(digest=Invitation.digest_of(secret)).first()
    return found if found and found.status == "active" else None


def accept_invitation(user: User, secret: str) -> Member:
    """Needs no scope."""
    with transaction.atomic():
        invitation = find_invitation(secret)
        if invitation is None:
            raise ValidationError("This invitation has been used, was withdrawn or has expired.")
        with tenant_scope(invitation.tenant_id):
            if Member.objects.filter(user=user).exists():
                raise ValidationError("You are a member already.")
            if not Invitation.objects.filter(pk=invitation.pk, revoked_at=None).update(last_used_at=timezone.now()):
                raise ValidationError("This invitation has just been used.")
            member = Member(tenant=invitation.tenant, user=user, role=invitation.role, policy=invitation.policy)
            caller = replace(member.caller(), via="console")
            invitation.end()
            changes.save(caller, invitation)
            changes.save(caller, member)
            return member


def add_member(caller: Caller, username: str, values: Mapping[str, Any]) -> Member:
    """An admin invites instead: adding by name would show which accounts exist, and needs no consent."""
    caller.require(Power.OPERATE, "add a member without an invitation")
    user = User.objects.filter(username=username.replace("\0", "")).first()
    if user is None or Member.objects.filter(user=user).exists():
        raise ValidationError("user: There is no such user, or they are a member already.")
    member = Member(tenant_id=caller.tenant_id, user=user)
    change_member(caller, member, {"policy": Policy.DEFAULT_NAME, **values})
    return member


def change_member(caller: Caller, member: Member, values: Mapping[str, Any]) -> None:
    """`values` may have `role`, and `policy` (its name)."""
    caller.require(Power.ADMINISTER, "manage members")
    fill(member, {name: value for name, value in values.items() if name != "policy"}, ("role",))
    if "policy" in values:
        member.policy = find_policy(values["policy"])
    changes.save(caller, member)


def remove_member(caller: Caller, member: Member) -> None:
    caller.require(Power.ADMINISTER, "manage members")
    changes.delete(caller, member)
