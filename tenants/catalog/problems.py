"""Says what is wrong with a call's arguments."""

import itertools
from collections.abc import Iterable, Iterator

from jsonschema_rs import ValidationError, ValidationErrorKind

MAX_PROBLEMS = 5
MAX_PROBLEM_CHARS = 300


def describe_problems(errors: Iterable[ValidationError]) -> list[str]:
    return list(dict.fromkeys(itertools.islice(_problems(errors), MAX_PROBLEMS)))


def _problems(errors: Iterable[ValidationError]) -> Iterator[str]:
    for error in errors:
        kind = error.kind
        if not isinstance(kind, ValidationErrorKind.AnyOf | ValidationErrorKind.OneOfNotValid) or not kind.context:
            yield _at(error, error.message)
        elif near := [branch for branch in kind.context if not _rejects_outright(branch, error)]:
            yield from _problems(min(near, key=lambda branch: _distance(branch, error)))
        else:
            reasons = dict.fromkeys(branch[0].message for branch in kind.context if branch)
            yield _at(error, ", and ".join(reasons))


def _rejects_outright(branch: list[ValidationError], union: ValidationError) -> bool:
    return any(
        error.instance_path == union.instance_path and error.kind.name in ("type", "const", "enum", "falseSchema")
        for error in branch
    )


def _distance(branch: list[ValidationError], union: ValidationError) -> tuple[int, int, int]:
    """A branch whose tag, such as `kind: "card"`, is not the one given is the least likely to have been meant."""
    depths = [len(error.instance_path) - len(union.instance_path) for error in branch]
    wrong_tags = sum(depth == 1 and _is_tag(error) for depth, error in zip(depths, branch, strict=True))
    return wrong_tags, depths.count(0), len(branch)


def _is_tag(error: ValidationError) -> bool:
    return error.kind.name == "const" or (error.kind.name == "enum" and len(error.kind.value) == 1)


def _at(error: ValidationError, message: str) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path).lstrip(".")
    return (f"{path}: {message}" if path else message)[:MAX_PROBLEM_CHARS]
