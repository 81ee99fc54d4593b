"""The one interface behind which every kind of source works: list tools, call a tool."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

from tenants.callers import Caller
from tenants.effects import Effect
from tenants.sources.config import SourceSpec

MAX_TOOLS = 20_000  # in a tenant
MAX_RESULT_BYTES = 16 * 2**20

CallCode = Literal["unknown_tool", "invalid_arguments", "denied", "tool_error", "upstream_unavailable", "too_large"]


class CallError(Exception):
    """A call's failure, as a script can catch it. `in_doubt` means that the tool may have run all the same."""

    def __init__(self, code: CallCode, message: str, *, in_doubt: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.in_doubt = in_doubt


def result_too_large() -> CallError:
    return CallError(
        "too_large",
        f"The tool ran, but its result is over {MAX_RESULT_BYTES >> 20} MiB. Filter it, or take it in pages.",
        in_doubt=True,
    )


@dataclass(frozen=True)
class ToolListing:
    """A tool as its source describes it."""

    own_name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None = None
    declared_effect: str = ""


@dataclass(frozen=True, slots=True)
class ToolCall:
    own_name: str
    input_schema: dict[str, Any]
    effect: Effect
    arguments: dict[str, Any]
    caller: Caller


class Connector(ABC):
    """A connection to one source of one tenant. Its methods fail with CallError."""

    def __init__(self, spec: SourceSpec) -> None:
        self.spec = spec

    @abstractmethod
    async def list_tools(self) -> list[ToolListing]:
        """Every tool, or an error: never a part of them."""

    @abstractmethod
    async def call(self, call: ToolCall) -> bytes:
        """The value that `callTool` resolves to, as JSON."""

    @abstractmethod
    async def close(self) -> None: ...
