"""Accounts, which belong to no tenant."""

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction

from tenants.callers import Caller, Power
from tenants.models import Change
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
