"""Reads the `mcpServers` JSON of desktop clients as a list of sources."""

import re
from typing import Any

from django.core.exceptions import ValidationError

from tenants.validation import shaped


def is_desktop_config(data: Any) -> bool:
    return isinstance(data, dict) and "tenant" not in data and ("mcpServers" in data or "servers" in data)


def desktop_sources(data: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each enabled server as a tenant file's source, by its place in the file. VS Code calls the section `servers`."""
    section = "mcpServers" if "mcpServers" in data else "servers"
    try:
        servers: dict[str, Any] = shaped(data[section], dict[str, Any])
    except ValidationError as error:
        raise ValidationError(f"{section}: {error.messages[0]}") from None
    sources = {}
    for name, server in servers.items():
        place = f"{section}.{name}"
        if not isinstance(server, dict):
            raise ValidationError(f"{place}: Expected an object.")
        if not server.get("disabled"):
            source_name = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")
            sources[place] = {"name": source_name, **_plain_variables(place, _settings(place, server))}
    return sources


def _settings(place: str, server: dict[str, Any]) -> dict[str, Any]:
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
    if not isinstance(value, str):
        return value
    value = re.sub(r"\$\{env:(\w+)\}", r"${\1}", value)
    if foreign := re.search(r"\$\{\w+:[^}]*\}", value):
        raise ValidationError(f"{place}: Replace {foreign[0]} with a value, or with a plain ${{VARIABLE}}.")
    return value
