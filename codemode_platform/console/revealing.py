"""Text on which someone bases a decision, with nothing in it that hides or that reorders the rest."""

import json
import re
from itertools import groupby

from django.utils.html import conditional_escape
from django.utils.safestring import SafeString, mark_safe

_BEYOND_PLAIN = re.compile(r"[^\t\n -~]+")
# Printable by their category, yet drawn as nothing: fillers, variation selectors and the like.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U0001d159\U000e0100-\U000e01ef]"
)


def revealed(text: str) -> SafeString:
    """Such characters become marked JSON escapes, so JSON keeps its meaning. `text` may already be HTML."""
    return mark_safe(_BEYOND_PLAIN.sub(_reveal, conditional_escape(text)))


def _reveal(found: re.Match[str]) -> str:
    runs = ((is_hidden, "".join(run)) for is_hidden, run in groupby(found[0], _is_hidden))
    return "".join(f"<mark>{json.dumps(run)[1:-1]}</mark>" if is_hidden else run for is_hidden, run in runs)


def _is_hidden(character: str) -> bool:
    return not character.isprintable() or _BLANK.match(character) is not None
