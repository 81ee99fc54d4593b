"""Sources of kind `python`: a Toolset that runs in the server's own process."""

import asyncio
import inspect
import pkgutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import entry_points
from typing import Any

import msgspec

from tenants.database import in_thread
from tenants.scoping import tenant_scope
from tenants.sources.base import Bearer, CallError, Connector, Listing, ToolCall, ToolListing
from tenants.sources.config import PythonConfig, SourceSpec
from tenants.toolset import PythonTool, ToolError, Toolset
from tenants.validation import suggestion

ENTRY_POINT_GROUP = "codemode.toolsets"
MAX_THREADS = 32

_IMPORTS = ThreadPoolExecutor(4, thread_name_prefix="toolsets")  # so that a source of async tools holds no thread


class PythonConnector(Connector):
    def __init__(self, spec: SourceSpec, bearer: Bearer | None) -> None:
        super().__init__(spec, bearer)
        assert isinstance(spec.config, PythonConfig)
        self._toolset_name = spec.config.toolset
        self._tools: dict[str, PythonTool] | None = None
        self._loading = asyncio.Lock()
        # Each source has threads of its own, so that slow tools hold up nothing else.
        self._threads = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix=f"tools-{spec.name}")

    async def list_tools(self, document: bytes | None) -> Listing:
        return Listing([_listing(name, tool) for name, tool in (await self._load()).items()])

    async def call(self, call: ToolCall) -> bytes:
        tool = (self._tools or await self._load()).get(call.own_name)
        if tool is None:
            raise CallError("unknown_tool", f"Source {self.spec.name} no longer has {call.own_name}.")
        try:
            arguments = msgspec.structs.asdict(msgspec.convert(call.arguments, tool.arguments, str_keys=True))
        except msgspec.ValidationError as error:
            raise CallError("invalid_arguments", str(error)) from None
        if tool.caller_parameter:
            arguments[tool.caller_parameter] = call.caller
        function = tool.function if tool.is_async else in_thread(partial(_run, tool.function), self._threads)
        try:
            with tenant_scope(call.caller.tenant_id):
                return msgspec.json.encode(await function(**arguments))
        except ToolError as error:
            raise CallError("tool_error", str(error)) from None
        except SystemExit as error:
            raise RuntimeError("the tool called sys.exit") from error

    async def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def _load(self) -> dict[str, PythonTool]:
        async with self._loading:
            if self._tools is None:
                try:
                    self._tools = await in_thread(_import_toolset, _IMPORTS)(self._toolset_name)
                except Exception as error:
                    message = f"Toolset {self._toolset_name} cannot be loaded: {error}"
                    raise CallError("upstream_unavailable", message) from None
            return self._tools


def _run(function: Callable[..., Any], /, **arguments: Any) -> Any:
    try:
        return function(**arguments)
    except StopIteration as error:  # a future cannot carry it, and would never finish
        raise RuntimeError("the tool raised StopIteration") from error


def _import_toolset(name: str) -> dict[str, PythonTool]:
    if ":" in name:
        try:
            toolset = pkgutil.resolve_name(name)
        except ModuleNotFoundError as error:
            raise ImportError(f"{error}. Install it, or put its folder on PYTHONPATH.") from None
    else:
        installed = entry_points(group=ENTRY_POINT_GROUP)
        if name not in installed.names:
            raise LookupError(f"it is neither an entry point nor module:attribute. {suggestion(name, installed.names)}")
        toolset = installed[name].load()
    if not isinstance(toolset, Toolset):
        raise TypeError(f"it is a {type(toolset).__name__}, not a tenants.toolset.Toolset.")
    return toolset.tools()


def _listing(name: str, tool: PythonTool) -> ToolListing:
    try:
        input_schema, output_schema = _schema(tool.arguments), _schema(tool.result)
    except TypeError as error:
        raise CallError("upstream_unavailable", f"The type hints of {name} give no JSON Schema: {error}") from None
    input_schema.pop("title", None)
    return ToolListing(name, inspect.getdoc(tool.function) or "", input_schema, output_schema or None, tool.effect)


def _schema(hint: Any) -> dict[str, Any]:
    """The schema with its root spelt out, since MCP wants `type` at the top."""
    schema = msgspec.json.schema(hint)
    if "$ref" not in schema:
        return schema
    reference, definitions = schema["$ref"], schema["$defs"]
    name = reference.rpartition("/")[2]
    root = definitions[name]
    if msgspec.json.encode(reference) not in msgspec.json.encode(definitions):
        del definitions[name]
    return {**root, "$defs": definitions} if definitions else dict(root)
