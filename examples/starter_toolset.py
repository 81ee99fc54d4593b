"""A toolset to copy. examples/starter.yaml makes a tenant of it."""

from typing import Annotated, Literal, TypedDict

from tenants.toolset import Caller, ToolError, Toolset

toolset = Toolset()

# Tools run inside the server, for every tenant that uses them, so state is kept by tenant.
_notes: dict[str, dict[str, str]] = {}


class Temperature(TypedDict):
    value: float
    unit: str


@toolset.tool(effect="read")
def convert_temperature(value: float, to: Annotated[Literal["C", "F"], "The unit to convert to"]) -> Temperature:
    """Convert a temperature between Celsius and Fahrenheit."""
    return {"value": (value - 32) * 5 / 9 if to == "C" else value * 9 / 5 + 32, "unit": to}


@toolset.tool(effect="write")
def save_note(caller: Caller, title: str, text: str) -> str:
    """Save a new note under a title."""
    notes = _notes.setdefault(caller.tenant, {})
    if title in notes:
        raise ToolError("A note with that title exists. Choose another title.")
    notes[title] = text
    return title


@toolset.tool(effect="read")
async def list_notes(caller: Caller) -> dict[str, str]:
    """List the saved notes, by title."""
    return _notes.get(caller.tenant, {})
