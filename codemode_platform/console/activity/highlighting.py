"""Scripts and payloads as HTML. Pygments escapes them."""

import re
import time
from collections.abc import Iterator
from typing import Any

import msgspec
import pygments
from django.utils.safestring import SafeString, mark_safe
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers.data import JsonLexer
from pygments.lexers.javascript import JavascriptLexer
from pygments.token import Text

LEXING_BUDGET_S = 0.04  # some texts take a lexer quadratic time; what it has not reached by then stays plain
MAX_INDENTED_CHARS = 100_000  # indenting deep nesting multiplies its size


def script_html(script: str, failing_line: int | None) -> SafeString:
    lines = _html(re.sub(r"\r\n?", "\n", script), JavascriptLexer()).removesuffix("\n").split("\n")
    return mark_safe(
        "".join(
            f'<div id="failing-line">{line}</div>' if number == failing_line else f"<div>{line}</div>"
            for number, line in enumerate(lines, 1)
        )
    )


def payload_html(payload: str) -> SafeString:
    """JSON text is indented without being parsed, which keeps its numbers exact. A string is shown as its text."""
    try:
        if payload.startswith('"') and payload != '""':
            return mark_safe(_html(msgspec.json.decode(payload), None))
        indented = msgspec.json.format(payload)
    except msgspec.DecodeError:  # a script can return half of a character, which msgspec does not read
        indented = payload
    return mark_safe(_html(indented if len(indented) <= MAX_INDENTED_CHARS else payload, JsonLexer()))


def _html(text: str, lexer: Lexer | None) -> str:
    html: str = pygments.format(_tokens(text, lexer) if lexer else [(Text, text)], HtmlFormatter(nowrap=True))
    return html


def _tokens(text: str, lexer: Lexer) -> Iterator[tuple[Any, str]]:
    deadline = time.thread_time() + LEXING_BUDGET_S
    for position, kind, value in lexer.get_tokens_unprocessed(text):
        if time.thread_time() > deadline:
            yield Text, text[position:]
            return
        yield kind, value
