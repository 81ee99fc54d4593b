"""A source's secrets, and the ${VARIABLES} that stand for them in its settings."""

import re
from base64 import b64encode
from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import Any

import msgspec
from django.core.exceptions import ValidationError

from tenants.redaction import is_credential
from tenants.validation import shaped

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_CLEARED = " The source now points somewhere else, so its stored value is not used. Give it again."


def expand(value: Any, variables: Mapping[str, str]) -> Any:
    """`value` with each ${VARIABLE} filled in."""
    return _map_texts(value, partial(_VARIABLE.sub, lambda match: variables.get(match[1], match[0])))


def contract(value: Any, variables: Mapping[str, str]) -> Any:
    """The reverse of `expand`."""

    def with_names(text: str) -> str:
        for name, secret in variables.items():
            text = text.replace(secret, f"${{{name}}}")
        return text

    return _map_texts(value, with_names)


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _map_texts(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [_map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def variables_in(value: object) -> list[str]:
    return _VARIABLE.findall(str(value))


class Credentials(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The part of a source that is encrypted, and never shown again."""

    headers: dict[str, str] = {}
    env: dict[str, str] = {}
    auth: dict[str, str] = {}  # by the name of an OpenAPI security scheme
    client_secret: str = ""  # of `oauth.client_id`
    variables: dict[str, str] = {}  # the value of each ${VARIABLE} in the source's settings and in the fields above

    def updated(self, given: Mapping[str, Any]) -> "Credentials":
        fields = msgspec.to_builtins(self) | dict(given)
        updated: Credentials = shaped(fields | {"variables": self.variables | given.get("variables", {})}, Credentials)
        return updated

    def trimmed_to(self, config: Mapping[str, Any], once_stored: Container[str]) -> "Credentials":
        """With just the variables that are in use. Raises ValidationError if one has no value."""
        variables = {}
        for name, value in {**config, **msgspec.to_builtins(self), "variables": None}.items():
            for variable in variables_in(value):
                if variable not in self.variables:
                    cause = _CLEARED if variable in once_stored else ""
                    raise ValidationError(f"{name}: The environment variable {variable} is not set.{cause}")
                variables[variable] = self.variables[variable]
        return msgspec.structs.replace(self, variables=variables)

    @property
    def can_sign_in(self) -> bool:
        return bool(self.auth) or any(is_credential(name, value) for name, value in self.headers.items())

    def filled_in(self) -> "Credentials":
        filled = expand(msgspec.to_builtins(self), self.variables) | {"variables": self.variables}
        return msgspec.convert(filled, Credentials)

    def named_values(self) -> dict[str, str]:
        values = self.variables | self.headers | self.env | {"client_secret": self.client_secret}
        for name, value in self.auth.items():
            values[f"auth {name}"] = value
            if ":" in value:  # it may be a user and a password, which travel encoded
                values[f"auth {name} encoded"] = b64encode(value.encode()).decode()
                values[f"auth {name} password"] = value.partition(":")[2]
        return values
