"""Write tools as Python functions.

toolset = Toolset()

@toolset.tool(effect="read")
def greet(name: str) -> str:
    "Say hello."
    return f"Hello, {name}"
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from tenants.callers import Caller
from tenants.effects import Effect
from tenants.progress import report as report_progress

__all__ = ["Caller", "ToolError", "Toolset", "report_progress"]

Function = TypeVar("Function", bound=Callable[..., Any])


class ToolError(Exception):
    """Raise this to fail a call with a message for the model. Other exceptions' text goes only to the log."""


@dataclass(frozen=True)
class PythonTool:
    function: Callable[..., Any]
    effect: str
    arguments: type[msgspec.Struct]
    result: Any
    caller_parameter: str | None
    is_async: bool


class Toolset:
    def __init__(self) -> None:
        self._registered: dict[str, tuple[Callable[..., Any], str]] = {}

    def tool(
        self, *, effect: Literal["read", "write", "destructive"] | None = None, name: str | None = None
    ) -> Callable[[Function], Function]:
        """Add a function. Its docstring describes it, and its type hints give its schemas.

        Describe a parameter with `Annotated[int, "text"]`. One of type `Caller` receives who is calling.
        Without an `effect`, the source's `unannotated` applies.
        """

        def register(function: Function) -> Function:
            own_name = name or function.__name__
            if own_name in self._registered:
                raise ValueError(f"two tools are named {own_name}")
            self._registered[own_name] = (function, Effect(effect).value if effect else "")
            return function

        return register

    def tools(self) -> dict[str, PythonTool]:
        """Read the type hints, which may name classes that were defined after their function."""
        return {name: _inspect(name, *registered) for name, registered in self._registered.items()}


def _inspect(name: str, function: Callable[..., Any], effect: str) -> PythonTool:
    hints = get_type_hints(function, include_extras=True)
    fields: list[Any] = []
    caller_parameter = None
    for parameter in inspect.signature(function).parameters.values():
        hint = hints.get(parameter.name, Any)
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{name} must take each argument by name, and {parameter} does not")
        if hint is Caller:
            caller_parameter = parameter.name
        else:
            default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
            fields.append((parameter.name, _described(hint), default))
    arguments = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
    is_async = inspect.iscoroutinefunction(function)
    return PythonTool(function, effect, arguments, hints.get("return", Any), caller_parameter, is_async)


def _described(hint: Any) -> Any:
    if get_origin(hint) is not Annotated:
        return hint
    base, *notes = get_args(hint)
    return Annotated[base, *(msgspec.Meta(description=note) if isinstance(note, str) else note for note in notes)]
