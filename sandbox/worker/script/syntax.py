"""Parsing a script, and editing it without moving anything to another line."""

from collections.abc import Iterator

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

LANGUAGE = Language(tree_sitter_typescript.language_typescript())
_PARSER = Parser(LANGUAGE)
_TO_SPACES = bytes(byte if byte in b"\r\n" else ord(" ") for byte in range(256))


class Unsupported(Exception):
    """Syntax that parses but has no meaning in the sandbox."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.message = message
        self.line = line


def parse(source: bytes) -> Node:
    return _PARSER.parse(source).root_node


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def text_of(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def field(node: Node, name: str) -> Node:
    """A field that the grammar requires of a node that has no error."""
    child = node.child_by_field_name(name)
    assert child is not None
    return child


def parts(node: Node) -> list[Node]:
    """The named children, without comments."""
    return [child for child in node.named_children if not child.is_extra]


def end_of_code(node: Node) -> int:
    """A statement with no semicolon takes in the comments after it, which would swallow what is put there."""
    while last := next((child for child in reversed(node.children) if not child.is_extra and child.text), None):
        node = last
    return node.end_byte


def walk(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack += node.named_children


def imports_only_types(statement: Node) -> bool:
    if len(statement.children) < 2:
        return False
    clause = statement.children[1]
    if clause.type != "import_clause":
        return clause.type == "type"
    names = clause.children[0].named_children
    is_braced = clause.children[0].type == "named_imports"
    return is_braced and bool(names) and all(name.is_extra or name.children[0].type == "type" for name in names)


class Edits:
    """Changes to a source, by byte offset. Only text added at the very end may hold a newline."""

    def __init__(self, source: bytes) -> None:
        self._source = bytearray(source)
        self._insertions: list[tuple[int, int, int, int, str]] = []

    def blank(self, start: int, end: int) -> None:
        self._source[start:end] = self._source[start:end].translate(_TO_SPACES)

    def erase(self, node: Node) -> None:
        self.blank(node.start_byte, node.end_byte)

    def replace(self, node: Node, text: str) -> None:
        self.erase(node)
        self.wrap(node, text, "")

    def insert(self, offset: int, text: str) -> None:
        """The text goes after what ends at the offset, and before what starts there."""
        self._insertions.append((offset, 1, 0, len(self._insertions), text))

    def wrap(self, node: Node, before: str, after: str) -> None:
        self.wrap_range(node.start_byte, end_of_code(node), before, after)

    def wrap_range(self, start: int, end: int, before: str, after: str) -> None:
        """Wraps nest as their ranges do. Of two with the same range, the earlier is the outer."""
        order = len(self._insertions)
        self._insertions += [(start, 2, -end, order, before), (end, 0, -start, -order, after)]

    def apply(self) -> bytes:
        pieces: list[bytes | bytearray] = []
        position = 0
        for offset, *_, text in sorted(self._insertions):
            pieces += (self._source[position:offset], text.encode())
            position = offset
        pieces.append(self._source[position:])
        return b"".join(pieces)
