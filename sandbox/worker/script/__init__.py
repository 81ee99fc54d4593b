"""Turns a script as a model sent it into the body of an async function. Every line keeps its number."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from sandbox.worker.protocol import Failed
from sandbox.worker.script import advice, hooks, lines, shape, typescript
from sandbox.worker.script.syntax import Edits, Unsupported, line_of, parse

__all__ = ["Unsupported", "best_syntax_error", "clarify", "readings"]

_OPENING_FENCE = re.compile(
    r"^[ \t\ufeff]*(?P<fence>`{3,}|~{3,})(?:[\w+-]*[ \t]*\r?$|(?:javascript|typescript|js|ts)\b)?", re.MULTILINE
)


def readings(script: str, *, mark_every_statement: bool = False) -> Iterator[str]:
    """Yields ways to read the script, best first. The first that the engine compiles is the one to run.

    So the engine, not our parser, decides what is valid JavaScript. Raises Unsupported.
    """
    source = _unwrap(script).encode()
    root = parse(source)
    if not typescript.has_generic_call(root, source):
        yield _complete(root, source, mark_every_statement)
    stripped = typescript.strip(root, source)
    yield _complete(parse(stripped), stripped, mark_every_statement)
    yield source.decode()  # in case our parser misread valid JavaScript


def best_syntax_error(script: str, errors: list[Failed]) -> Failed:
    """Picks from the errors of all the readings."""
    source = _unwrap(script).encode()
    # To the engine a stray brace only ends the function early, so it complains of something else, further on.
    root = parse(source)
    for node in root.children:
        if node.is_error and node.text == b"}":
            return Failed("syntax_error", "SyntaxError: unmatched '}'", line_of(node))
    error = errors[-2]  # the last is of the untouched source, which fails at the first type or export
    last_line = source.rstrip().count(b"\n") + 1
    if error.line is not None and error.line > last_line:
        return Failed("syntax_error", "SyntaxError: the script ends too soon. Is a bracket left open?", last_line)
    if cause := advice.for_syntax(root, error.line):
        error.message = f"SyntaxError: {cause}."
    return error


def clarify(script: str, failed: Failed) -> None:
    """Mends the line of an uncaught exception, and adds advice."""
    if failed.call is not None:
        return
    if failed.line is not None and lines.names_culprit(failed.message):
        failed.line = lines.find_culprit(parse(_unwrap(script).encode()), failed.message, failed.line)
    failed.message = advice.for_exception(failed.message)


def _complete(root: Node, source: bytes, mark_every_statement: bool) -> str:
    edits = Edits(source)
    lines.mark(root, source, edits, every_statement=mark_every_statement)
    shape.give_value(root, edits)
    hooks.install(root, source, edits)
    return edits.apply().decode()


def _unwrap(script: str) -> str:
    """Removes a Markdown fence, with any prose around it, and a shebang."""
    opening = _OPENING_FENCE.search(script) if "```" in script or "~~~" in script else None
    if opening:
        prose, code = script[: opening.start()], script[opening.end() :]
        # After other text, a fence may just be part of a comment or a string.
        if not prose.strip() or parse(script.encode()).has_error:
            _refuse_second_block(script, opening)
            closing = code.rfind(opening["fence"])
            is_closed = closing >= 0 and not code[closing:].partition("\n")[0].strip("`~ \t\r")
            script = "\n" * prose.count("\n") + (code[:closing].rstrip(" \t") if is_closed else code)
    return script.replace("#!", "//", 1) if script.lstrip().startswith("#!") else script


def _refuse_second_block(script: str, opening: re.Match[str]) -> None:
    """It may be more code, an alternative or sample output. The engine would read its fences as templates."""
    fences = re.compile(rf"^[ \t]*{opening['fence']}", re.MULTILINE).finditer(script, opening.end())
    closing, second = next(fences, None), next(fences, None)
    # A fence inside a comment leaves the code before it incomplete.
    if closing and second and not parse(script[opening.end() : closing.start()].encode()).has_error:
        line = script.count("\n", 0, second.start()) + 1
        raise Unsupported("The script holds more than one code block. Send just the code to run.", line)
