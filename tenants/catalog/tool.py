import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jsonschema_rs
import msgspec

from tenants.catalog.comments import plain
from tenants.catalog.definitions import SharedDefinitions
from tenants.catalog.problems import describe_problems
from tenants.effects import Effect

MAX_SUMMARY_CHARS = 160


@dataclass(frozen=True, eq=False)
class CatalogTool:
    """Schemas are decoded and compiled on first use: most tools of a large catalog are never called."""

    name: str
    source: str
    own_name: str
    description: str
    effect: Effect
    effect_is_assumed: bool
    input_json: str
    output_json: str
    route_json: str
    definitions: SharedDefinitions
    tenant_id: int
    results_seen: Iterator[int] = field(default_factory=itertools.count)

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        return self.definitions.complete(self.input_json)

    @cached_property
    def route(self) -> Any:
        return msgspec.json.decode(self.route_json) if self.route_json else None

    @cached_property
    def output_schema(self) -> dict[str, Any] | None:
        return self.definitions.complete(self.output_json) if self.output_json else None

    @cached_property
    def summary(self) -> str:
        """The description's opening, on one line."""
        return plain(re.split(r"\n\s*\n", self.description.strip()[:1000], maxsplit=1)[0], MAX_SUMMARY_CHARS)

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator | str:
        try:
            # Values are masked because a message can end up in the audit log, and a value can be a secret.
            return jsonschema_rs.validator_for(
                self.input_schema, offline=True, validate_formats=False, mask="the value"
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            return str(error).partition("\n")[0][:200]

    @property
    def schema_problem(self) -> str | None:
        """Why the schema is unusable, in which case the source alone judges the arguments."""
        return self._validator if isinstance(self._validator, str) else None

    def argument_problems(self, arguments: dict[str, Any]) -> list[str]:
        validator = self._validator
        if isinstance(validator, str) or validator.is_valid(arguments):
            return []
        return describe_problems(validator.iter_errors(arguments))
