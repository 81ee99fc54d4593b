"""Shows the guest two things that the engine hides, and refuses imports. See `guest.hooks` in rejections.js.

- The promise of an async function, so that a rejection which nobody handles can fail the script.
- Each exception on its way to a `catch` or `finally`, so that running out of memory cannot be survived.
"""

import re

from tree_sitter import Node, Query, QueryCursor

from sandbox.worker.script.syntax import LANGUAGE, Edits, Unsupported, field, imports_only_types

_KEYWORDS = re.compile(rb"async|try|import|export|new\s+Promise")
_QUERY = Query(
    LANGUAGE,
    """
    [(arrow_function) (function_declaration) (function_expression) (method_definition)] @function
    (try_statement) @try
    (new_expression) @new
    [(import_statement) (import) (meta_property) (export_statement)] @module
    """,
)


def install(root: Node, source: bytes, edits: Edits) -> None:
    if not _KEYWORDS.search(source):
        return
    found = QueryCursor(_QUERY).captures(root)
    imports = [node for node in found.get("module", ()) if _is_import(node)]
    if imports:
        raise Unsupported(
            "There are no modules to import in the sandbox. The only way out of it is `await callTool(name, args)`.",
            min(imports, key=lambda node: node.start_byte),
        )
    for name, hook in (("function", _watch_function), ("try", _inspect_exception), ("new", _watch_new_promise)):
        for node in found.get(name, ()):
            if not node.has_error:
                hook(node, edits)


def _is_import(node: Node) -> bool:
    if node.type == "import_statement":
        return not imports_only_types(node)
    if node.type == "export_statement":
        return node.child_by_field_name("source") is not None and node.children[1].type != "type"
    return node.type == "import" or (node.type == "meta_property" and node.children[0].type == "import")


def _watch_function(function: Node, edits: Edits) -> None:
    """Moves the parameters and body into an async arrow, which shares `this`, `arguments` and `super`."""
    tokens = {child.type: child for child in function.children}
    if "async" not in tokens or "*" in tokens:
        return
    call = ")(...$arguments)) }"
    if function.type == "arrow_function":
        edits.wrap(function, "(...$arguments) => { return $sandbox.watch((", call)
        return
    parameters = field(function, "parameters")
    edits.erase(tokens["async"])
    edits.wrap_range(parameters.start_byte, function.end_byte, "(...$arguments) { return $sandbox.watch((async ", call)
    edits.insert(parameters.end_byte, " =>")


def _inspect_exception(statement: Node, edits: Edits) -> None:
    edits.wrap(field(statement, "body"), "{ try ", " catch ($error) { throw $sandbox.inspect($error) } }")


def _watch_new_promise(expression: Node, edits: Edits) -> None:
    if field(expression, "constructor").text == b"Promise" and expression.child_by_field_name("arguments"):
        edits.wrap(expression, " $sandbox.watch(", ")")
