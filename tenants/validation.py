"""Checks that every way of configuring a tenant shares."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from django.core.exceptions import ValidationError
from django.core.validators import BaseValidator, MaxValueValidator, MinValueValidator

from tenants.allowlist import Allowlist
from tenants.conditions import ConditionError, compile_condition
from tenants.effects import Effect
from tenants.rules import Rule

MAX_RULES = 500
MAX_NAMES = 8


def between(least: int, most: int) -> list[BaseValidator]:
    return [MinValueValidator(least), MaxValueValidator(most)]


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word."""
    known = sorted(known)
    near = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {near[0]}?" if near else f"Known: {', '.join(known) or 'none'}."


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_NAMES:,} more" if len(names) > MAX_NAMES else ""
    return ", ".join(names[:MAX_NAMES]) + more


def shaped(value: object, shape: Any) -> Any:
    """`value` as the type `shape`, or a ValidationError that says where it differs."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
        problem = re.sub(r"^Invalid enum value", "Unknown value", problem).replace("`", "")
        place = place.replace("`", "").replace("$", "").lstrip(".")
        raise ValidationError(f"{place}: {problem}." if place else f"{problem}.") from None


def validate_names(value: object) -> None:
    shaped(value, list[str])


def validate_egress_allow(value: object) -> None:
    try:
        Allowlist(shaped(value, list[str]))
    except ValueError as error:
        raise ValidationError(f"{error}.") from None


def validate_effects(value: object) -> None:
    for tool, effect in shaped(value, dict[str, Any]).items():
        if effect not in Effect.values:
            raise ValidationError(f"{tool}: {effect!r} is not one of {', '.join(Effect.values)}.")


def validate_rules(value: object) -> None:
    rules: list[Rule] = shaped(value, list[Rule])
    if len(rules) > MAX_RULES:
        raise ValidationError(f"A policy holds at most {MAX_RULES} rules.")
    for index, rule in enumerate(rules):
        if not rule.patterns or not all(re.fullmatch(r"[^\s,]+", pattern) for pattern in rule.patterns):
            raise ValidationError(f"[{index}].tools: Give one pattern, such as crm_*, or a list of them.")
        if rule.when is not None:
            try:
                compile_condition(rule.when)
            except ConditionError as error:
                raise ValidationError(f"[{index}].when: {error}") from None
