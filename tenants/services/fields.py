"""Sets a row's fields from JSON data, with messages that name the field."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models

from tenants.validation import shaped, suggestion

# Django's fields would quietly read `true` as 1 and 1.5 as 1.
_TYPES = {"BooleanField": bool, "PositiveIntegerField": int, "CharField": str, "TextField": str}


def fill(row: models.Model, values: Mapping[str, Any], names: Iterable[str]) -> None:
    """Set those of the fields `names` that have a value. A new row is also checked for those that have none."""
    names = tuple(names)
    refuse_unknown(values, names)
    refuse_unstorable(values)
    problems: list[str] = []
    for name in names:
        if name in values or row._state.adding:
            with collect(problems), at(name):
                setattr(row, name, _cleaned(row, name, values.get(name)))
    if problems:
        raise ValidationError(problems)


def _cleaned(row: models.Model, name: str, value: Any) -> Any:
    column: Any = row._meta.get_field(name)
    if value is None:
        value = column.get_default()
    else:
        value = shaped(value, _TYPES.get(column.get_internal_type()) or type(column.get_default()))
    if column.choices and (value or not column.blank) and value not in dict(column.choices):
        raise ValidationError(f"{value!r} is not one of {', '.join(dict(column.choices))}.")
    return value if column.blank and value in column.empty_values else column.clean(value, row)


def _is_storable(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_storable, (*value, *value.values())))
    if isinstance(value, list):
        return all(map(_is_storable, value))
    return not isinstance(value, str) or not re.search("[\0\ud800-\udfff]", value)


def refuse_unstorable(values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if not _is_storable(value):
            raise ValidationError(f"{name}: It holds a NUL or half of a character.")


def with_defaults(values: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """For a file, in which a field that is left out returns to its default."""
    return dict.fromkeys(names) | dict(values)


def only(values: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: values[name] for name in names if name in values}


def refuse_unknown(values: Mapping[str, Any], known: Iterable[str]) -> None:
    known = tuple(known)
    if unknown := [str(name) for name in values if name not in known]:
        raise ValidationError([f"{name}: Unknown field. {suggestion(name, known)}" for name in unknown])


def by_field(error: ValidationError) -> dict[str, list[str]]:
    """The messages by their top field, for a form or an API reply. A deeper path stays in the message."""
    fields: dict[str, list[str]] = {}
    for message in error.messages:
        found = re.match(r"(\w+)(: |\S*: )", message)
        text = message[found.end() :] if found and found[2] == ": " else message
        fields.setdefault(found[1] if found else NON_FIELD_ERRORS, []).append(text)
    return fields


@contextmanager
def at(place: str) -> Iterator[None]:
    """Prefix the messages raised inside with `place`, joining it to a path that they already start with."""
    try:
        yield
    except ValidationError as error:
        raise ValidationError([_prefixed(place, message) for message in error.messages]) from None


def _prefixed(place: str, message: str) -> str:
    if not message.split(" ", 1)[0].endswith(":"):
        return f"{place}: {message}"
    return place + ("" if message.startswith("[") else ".") + message


@contextmanager
def collect(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problems += error.messages
