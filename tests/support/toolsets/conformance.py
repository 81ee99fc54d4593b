"""The tools that the official conformance suite calls by name, as a source named `test`."""

import asyncio
import base64
import io
import wave
from typing import Annotated

import msgspec

from tenants.models import Policy
from tenants.toolset import ToolError, Toolset, report_progress

toolset = Toolset()
read = toolset.tool(effect="read")

PIXEL = base64.b64encode(b"GIF89a\1\0\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;").decode()
IMAGE = {"type": "image", "data": PIXEL, "mimeType": "image/gif"}
RESOURCE = {"type": "resource", "resource": {"uri": "test://note", "mimeType": "text/plain", "text": "A note."}}


@read
def simple_text() -> str:
    """Answer in text."""
    return "Some text."


@read
def image_content():
    """Answer with a pixel."""
    return IMAGE


@read
def audio_content():
    """Answer with five seconds of silence, which is longer than any reply's text."""
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(40_000))
    return {"type": "audio", "data": base64.b64encode(file.getvalue()).decode(), "mimeType": "audio/wav"}


@read
def embedded_resource():
    """Answer with a resource."""
    return RESOURCE


@read
def multiple_content_types():
    """Answer with one of each."""
    return ["Some text.", IMAGE, RESOURCE]


@read
def error_handling():
    """Fail."""
    raise ToolError("It fails, as it should.")


@read
async def tool_with_progress() -> str:
    """Report three steps."""
    for done in (0, 50, 100):
        report_progress("Working", done, 100)
        await asyncio.sleep(0.02)
    return "Done."


@read
def custom_headers(region: Annotated[str, msgspec.Meta(extra_json_schema={"x-mcp-header": "Region"})]) -> str:
    """Take a parameter that is repeated in a header."""
    return region


@read
def logging_tool() -> str:
    """Answer, with no log message for the client."""
    return "Done."


@read
def streaming_elicitation() -> str:
    """Answer, with no request to the client."""
    return "Done."


@toolset.tool(effect="write")
def trigger_tool_change() -> str:
    """Change the list of tools."""
    policy = Policy.objects.get()
    policy.search_description += "Find tools. "
    policy.save()
    return "Done."
