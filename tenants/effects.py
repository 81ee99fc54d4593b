"""What a tool does to the world, which decides how its calls are judged and audited."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from django.db import models


class Effect(models.TextChoices):
    READ = "read"
    WRITE = "write"
    DESTRUCTIVE = "destructive"


NOT_READ = "not_read"  # declared by a tool that admits to changing things, but does not say how badly


def resolve_effect(name: str, declared: str, overrides: Mapping[str, str], unannotated: str) -> tuple[Effect, bool]:
    """A tool's effect, and whether it was only assumed. `name` is the tool's own, without the source's."""
    if name in overrides:
        return Effect(overrides[name]), False
    # The strictest pattern wins: a JSON column need not keep its keys in order.
    if matched := [Effect(effect) for pattern, effect in overrides.items() if fnmatchcase(name, pattern)]:
        return max(matched, key=list(Effect).index), False
    if declared in Effect.values:
        return Effect(declared), False
    if declared == NOT_READ and unannotated == Effect.READ:
        return Effect.WRITE, True
    return Effect(unannotated), True
