"""Mends the line of a runtime error. QuickJS records a position only at some operations, and reports the last one."""

import re

from tree_sitter import Node, Query, QueryCursor

from sandbox.worker.script.syntax import LANGUAGE, Edits, line_of, text_of, walk

MARK = "0;"  # every expression statement has a position, and this one compiles to nothing else

_BLOCKS = {"program", "statement_block", "switch_case", "switch_default"}
_STATEMENTS = Query(
    LANGUAGE,
    """[(lexical_declaration) (variable_declaration) (class_declaration) (export_statement) (return_statement)
        (throw_statement) (if_statement) (switch_statement) (for_statement) (for_in_statement) (while_statement)
       ] @statement""",
)
_DESTRUCTURING = re.compile(rb"(?:const|let|var)\s*[{[]")
_CULPRIT = re.compile(
    r"TypeError: cannot (?:read|set) property '(?P<property>[^']+)' of |ReferenceError: (?P<variable>\S+) is not "
)


def mark(root: Node, source: bytes, edits: Edits, *, every_statement: bool) -> None:
    """Gives a position to statements that lack one. Where variables have theirs, only destructuring does."""
    if not (every_statement or _DESTRUCTURING.search(source)):
        return
    for statement in QueryCursor(_STATEMENTS).captures(root).get("statement", ()):
        if statement.parent and statement.parent.type in _BLOCKS and not statement.has_error:
            edits.insert(statement.start_byte, MARK)


def names_culprit(message: str) -> bool:
    return _CULPRIT.match(message) is not None


def find_culprit(root: Node, message: str, line: int) -> int:
    """The first line, from this one to the end of its statement, that has the name in the message."""
    culprit = _CULPRIT.match(message)
    assert culprit is not None
    lines = []
    for node in walk(root):
        if node.type == "member_expression":
            name, wanted = node.child_by_field_name("property") or node, culprit["property"]
        elif node.type in ("identifier", "shorthand_property_identifier"):
            name, wanted = node, culprit["variable"]
        else:
            continue
        if line_of(name) >= line and text_of(name) == wanted and line_of(_statement_of(node)) <= line:
            lines.append(line_of(name))
    return min(lines, default=line)


def _statement_of(node: Node) -> Node:
    while (parent := node.parent) and parent.type not in _BLOCKS:
        node = parent
    return node
