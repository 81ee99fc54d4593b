"""Reads the `mcpServers` JSON of desktop clients as a list of sources."""

import json
import re
import unicodedata
from typing import Any

from django.core.exceptions import ValidationError

from tenants.services.fields import at
from tenants.validation import shaped

MAX_NAME_CHARS = 40
# Passing over these would start a server without its settings, or expose tools that the file keeps from the model.
_TOOL_FILTER_CURE = "Remove it, and keep the tools from the model with a policy's deny rule."
_UNSUPPORTED = {
    "envFile": "Give the variables in env.",
    **dict.fromkeys(("disabledTools", "excludeTools", "includeTools"), _TOOL_FILTER_CURE),
}


def is_desktop_config(data: Any) -> bool:
    return isinstance(data, dict) and "tenant" not in data and ("mcpServers" in data or "servers" in data)


def desktop_sources(data: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each enabled server as a tenant file's source, by its place in the file. VS Code calls the section `servers`."""
    section = "mcpServers" if "mcpServers" in data else "servers"
    with at(section):
        servers: dict[str, Any] = shaped(data[section], dict[str, Any])
    sources = {}
    for name, server in servers.items():
        place = f"{section}.{name}"
        if not isinstance(server, dict):
            raise ValidationError(f"{place}: Expected an object.")
        if _is_enabled(place, server):
            sources[place] = {"name": _source_name(place, name), **_plain_variables(place, _settings(place, server))}
    return sources


def _is_enabled(place: str, server: dict[str, Any]) -> bool:
    for switch in ("disabled", "enabled"):
        if not isinstance(server.get(switch), bool | None):
            raise ValidationError(f"{place}.{switch}: Expected true or false, without quotes.")
    return not server.get("disabled") and server.get("enabled") is not False


def _source_name(place: str, name: str) -> str:
    """`Café notes` as `Cafe-notes`."""
    if len(name) > MAX_NAME_CHARS:  # some installers name a server by its repository's address
        name = name.rstrip("/").rpartition("/")[2]
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    if plain := re.sub(r"[^A-Za-z0-9]+", "-", unaccented).strip("-"):
        return plain
    raise ValidationError(f"{place}: Rename this server, with Latin letters or digits.")


def _settings(place: str, server: dict[str, Any]) -> dict[str, Any]:
    for setting, cure in _UNSUPPORTED.items():
        if server.get(setting):
            raise ValidationError(f"{place}.{setting}: Codemode does not read this. {cure}")
    if url := server.get("url") or server.get("serverUrl") or server.get("httpUrl"):
        return {"kind": "mcp", "url": url, "headers": server.get("headers")}
    if "command" not in server:
        raise ValidationError(f"{place}: Give a url or a command.")
    arguments = server.get("args") or []
    if not isinstance(arguments, list):
        raise ValidationError(f"{place}.args: Expected an array.")
    command = [server["command"], *arguments]
    return {"kind": "stdio", "command": command, "env": server.get("env"), "cwd": server.get("cwd")}


def _plain_variables(place: str, value: Any) -> Any:
    """Editors write ${env:NAME}, and have other variables that mean nothing outside them."""
    if isinstance(value, dict):
        return {name: _plain_variables(place, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain_variables(place, item) for item in value]
    if isinstance(value, int | float):
        return json.dumps(value)  # clients pass on a port or a flag that was written without quotes
    if not isinstance(value, str):
        return value
    value = re.sub(r"\$\{env:(\w+)\}", r"${\1}", value)
    if foreign := re.search(r"\$\{\w+:[^}]*\}", value):
        raise ValidationError(f"{place}: Replace {foreign[0]} with a value, or with a plain ${{VARIABLE}}.")
    return value
