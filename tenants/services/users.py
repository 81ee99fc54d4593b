"""Accounts, which belong to no tenant."""

import re
from itertools import chain, count

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction

from tenants.callers import Caller, Power, Role
from tenants.models import Change, Identity
from tenants.services import changes

_LOGGED = ("username", "is_active", "is_superuser", "password")


def save_user(caller: Caller, user: User) -> None:
    """`user` has been validated by one of Django's forms for users."""
    caller.require(Power.OPERATE, "manage users")
    if caller.id == f"user:{user.pk}" and not (user.is_active and user.is_superuser):
        raise ValidationError("You cannot end your own access. Another operator can.")
    with transaction.atomic():
        action = Change.Action.CHANGED if user.pk else Change.Action.CREATED
        if fields := changes.differences(user, _LOGGED):
            user.save()
            changes.log(caller, action, user, fields)


def user_for_identity(issuer: str, subject: str, name: str) -> User:
    """A newcomer gets an account of their own, which is a member of nothing, even if one of that `name` exists."""
    if known := Identity.objects.select_related("user").filter(issuer=issuer, subject=subject).first():
        return known.user
    name = re.sub(r"[^\w.@+-]+", "-", User.normalize_username(name))[:140]
    candidates = chain([name], (f"{name}-{number}" for number in count(2)))
    with transaction.atomic():
        user = User.objects.create_user(
            next(one for one in candidates if not User.objects.filter(username__iexact=one))
        )
        Identity.objects.create(user=user, issuer=issuer, subject=subject)
        changes.log(_as_self(user), Change.Action.CREATED, user, {"issuer": [None, issuer]})
    return user


def note_new_password(user: User) -> None:
    changes.log(_as_self(user), Change.Action.CHANGED, user, {"password": [changes.HIDDEN] * 2})


def _as_self(user: User) -> Caller:
    return Caller(0, "", f"user:{user.pk}", user.get_username(), Role.AGENT, "", via="console")
