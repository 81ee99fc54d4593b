"""The one interface behind which every kind of source works: list tools, call a tool."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal

import msgspec

from tenants.callers import Caller
from tenants.effects import Effect
from tenants.redaction import CredentialFilter
from tenants.sources.config import SourceSpec

MAX_TOOLS = 20_000  # in a tenant
MAX_DOCUMENT_BYTES = 32 * 2**20
MAX_RESULT_BYTES = 16 * 2**20

CallCode = Literal[
    "unknown_tool",
    "invalid_arguments",
    "denied",
    "tool_error",
    "upstream_unavailable",
    "authorization_required",
    "too_large",
]


class CallError(Exception):
    """A call's failure, as a script can catch it.

    `in_doubt` means that the tool may have run all the same. `retry_after_s` is set if the failure may pass: to what
    the source asked for, or else to 0.
    """

    def __init__(
        self, code: CallCode, message: str, *, in_doubt: bool = False, retry_after_s: float | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.in_doubt = in_doubt
        self.retry_after_s = retry_after_s


def unavailable(source: str, reason: str, *, in_doubt: bool = False, retry_after_s: float | None = None) -> CallError:
    message = f"Source {source} is unavailable: {reason}."
    return CallError("upstream_unavailable", message, in_doubt=in_doubt, retry_after_s=retry_after_s)


def result_too_large() -> CallError:
    message = f"The tool ran, but its result is over {MAX_RESULT_BYTES >> 20} MiB. Filter it, or take it in pages."
    return CallError("too_large", message, in_doubt=True)


class ToolListing(msgspec.Struct, frozen=True):
    """A tool as its source describes it."""

    own_name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None = None
    declared_effect: str = ""
    route: Any = None  # whatever the connector needs to call it, as JSON data


class Listing(msgspec.Struct, frozen=True):
    tools: list[ToolListing]
    # Types that many tools share. Any schema can refer to one as "#/$defs/NAME", without holding it.
    definitions: dict[str, Any] = {}
    warnings: list[str] = []
    is_partial: bool = False  # so no tool may be dropped for being missing


class ToolCall(msgspec.Struct, frozen=True):
    own_name: str
    input_schema: dict[str, Any]
    route: Any
    effect: Effect
    arguments: dict[str, Any]
    caller: Caller


class Bearer(ABC):
    """The OAuth token of one account. Its methods fail with CallError."""

    filter: CredentialFilter  # of the source's credentials, and of the tokens given out lately

    @abstractmethod
    async def token(self, rejected: str | None = None) -> str:
        """`rejected` is one that the source has just answered with 401."""

    @abstractmethod
    async def check(self) -> None:
        """Try the provider, as far as that needs nobody to sign in."""

    @abstractmethod
    async def close(self) -> None:
        """Waits until a token that is on its way has been stored."""


class Connector(ABC):
    """A connection to one source of one tenant. Its methods fail with CallError."""

    def __init__(self, spec: SourceSpec, bearer: Bearer | None) -> None:
        self.spec = spec
        self.bearer = bearer

    @abstractmethod
    async def list_tools(self, document: bytes | None) -> Listing:
        """`document` is the source's stored file, if it has one."""

    @abstractmethod
    async def call(self, call: ToolCall) -> bytes:
        """The value that `callTool` resolves to, as JSON."""

    async def watch(self, on_change: Callable[[], None]) -> bool:
        """Report changes to the list of tools until the connection ends. Returns whether to watch again."""
        return False

    @abstractmethod
    async def close(self) -> None: ...
