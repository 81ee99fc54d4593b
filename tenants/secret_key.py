"""Ties the database to one secret key, and moves it to another."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet

from tenants.database import without_timeouts
from tenants.encryption import DecryptionError, encrypt, is_readable, reencrypt
from tenants.models import KeyCheck, Source
from tenants.scoping import every_tenant


def key_matches(key: str | None = None) -> bool:
    """By default, this process's key. Any key matches a database in which nothing is encrypted."""
    samples = list(KeyCheck.objects.values_list("encrypted_sample", flat=True))
    if not samples:  # it is new, or older than the check
        samples = [value for rows, column in _encrypted() for value in rows.values_list(column, flat=True)[:20]]
    return not samples or any(is_readable(sample, key) for sample in samples)


def adopt_key() -> None:
    KeyCheck.objects.update_or_create(pk=1, defaults={"encrypted_sample": encrypt("")})


def rotate_from(old_key: str) -> int:
    """Moves everything to this process's key, or nothing. Returns how many values neither key can read."""
    unreadable = 0
    with without_timeouts(), every_tenant(), transaction.atomic():  # the key is the whole installation's
        if not (key_matches(old_key) or key_matches()):  # the old key may turn up after it was given up for lost
            raise ValidationError("CODEMODE_OLD_SECRET_KEY is not the key of this database. Nothing was changed.")
        for rows, column in _encrypted():
            for pk in list(rows.values_list("pk", flat=True)):  # one at a time, as a paused script can be large
                for value in rows.filter(pk=pk).select_for_update().values_list(column, flat=True):
                    try:
                        rows.filter(pk=pk).update(**{column: reencrypt(value, old_key)})
                    except DecryptionError:
                        unreadable += not is_readable(value)
        for source in Source.objects.filter(accounts__isnull=False).distinct():
            with suppress(DecryptionError):  # counted above
                spec = source.spec()
                source.accounts.filter(binding=spec.binding_under(old_key)).update(binding=spec.binding)
        adopt_key()
    return unreadable


def _encrypted() -> Iterator[tuple[QuerySet[Any], str]]:
    """Each encrypted column, with the rows that have a value in it."""
    for model in apps.get_models():
        for field in model._meta.fields:
            if field.name.startswith("encrypted_"):
                yield model._base_manager.exclude(**{field.name: ""}).order_by(), field.name
