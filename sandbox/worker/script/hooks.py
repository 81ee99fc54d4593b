"""Shows the guest what the engine hides, and refuses imports. See `guest.hooks` in rejections.js.

- The promise of an async function, so that a rejection which nobody handles can fail the script.
- Each exception on its way to a `catch` or `finally`, so that running out of memory cannot be survived.
- What the script throws itself: for its line, and since the engine throws `null` when it has no memory for an error.
"""

import re
from itertools import takewhile

from tree_sitter import Node, Query, QueryCursor

from sandbox.worker.script.syntax import (
    LANGUAGE,
    Edits,
    Unsupported,
    field,
    imports_only_types,
    line_of,
    parts,
    text_of,
)

_KEYWORDS = re.compile(rb"async|try|throw|import|export|new\s+Promise")
_SUPER_OR_EVAL = re.compile(rb"\b(?:super|eval)\b")
_QUERY = Query(
    LANGUAGE,
    """
    [(arrow_function) (function_declaration) (function_expression) (method_definition)] @function
    (try_statement) @try
    (throw_statement) @throw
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
            min(map(line_of, imports)),
        )
    sound = {name: [node for node in nodes if not node.has_error] for name, nodes in found.items()}
    for name, hook in (("throw", _note_throw), ("try", _inspect_exception), ("new", _watch_new_promise)):
        for node in sound.get(name, ()):
            hook(node, edits)
    for node in sound.get("function", ()):
        _watch_function(node, source, edits)


def _is_import(node: Node) -> bool:
    if node.type == "import_statement":
        return not imports_only_types(node)
    if node.type == "export_statement":
        return node.child_by_field_name("source") is not None and node.children[1].type != "type"
    return node.type == "import" or (node.type == "meta_property" and node.children[0].type == "import")


def _watch_function(function: Node, source: bytes, edits: Edits) -> None:
    """Moves the parameters and body into an anonymous async function, called by one of the same name and length."""
    tokens = {child.type: child for child in function.children}
    keyword = tokens.get("async")
    if keyword is None or "*" in tokens or _is_name(keyword) or _would_leak(function, source):
        return
    parameters = function.child_by_field_name("parameters")
    declared = parts(parameters) if parameters else [field(function, "parameter")]
    names = [f"$sandbox{index}" for index, _ in enumerate(takewhile(_counts_in_length, declared))]
    if function.type == "arrow_function" or parameters is None:
        passed = ",".join(names if len(names) == len(declared) else [*names, "...$sandboxRest"])
        edits.wrap(function, f"({passed}) => {{ return $sandbox.watch((", f")({passed})) }}")
        return

    body = field(function, "body")
    # Without the directive, the outer function would turn an undefined `this` into the global object.
    directive = '"use strict";' if _is_strict(body) else ""
    opening = f"({','.join(names)}) {{ {directive} return $sandbox.run(async "
    # A field before a method may have relied on `async` to end it.
    is_member = function.parent is not None and function.parent.type == "class_body"
    edits.replace(keyword, ";" if is_member and keyword == function.children[0] else "")
    if function.type == "method_definition" and _SUPER_OR_EVAL.search(source, function.start_byte, function.end_byte):
        edits.insert(parameters.end_byte, " =>")  # only an arrow shares `super`
    else:
        opening += "function "
    edits.wrap_range(parameters.start_byte, function.end_byte, opening, ", this, arguments) }")


def _is_name(keyword: Node) -> bool:
    """At the end of a line, `async` is a variable or a field, though our parser may read it as the keyword."""
    return keyword.next_sibling is None or line_of(keyword.next_sibling) > line_of(keyword)


def _would_leak(function: Node, source: bytes) -> bool:
    """A plain function declared in a block is also seen outside it, and an async one is not."""
    block = function.parent
    if function.type != "function_declaration" or block is None or block.type in ("program", "export_statement"):
        return False
    if block.parent is not None and block.parent.child_by_field_name("parameters") is not None:
        return False  # a function's own body
    name = re.compile(rb"(?<![\w$])%s(?![\w$])" % re.escape(field(function, "name").text or b""))
    return bool(name.search(source, 0, block.start_byte) or name.search(source, block.end_byte))


def _counts_in_length(parameter: Node) -> bool:
    pattern = parameter.child_by_field_name("pattern") or parameter
    return pattern.type != "rest_pattern" and parameter.child_by_field_name("value") is None


def _is_strict(body: Node) -> bool:
    for statement in parts(body):
        if statement.type != "expression_statement" or statement.children[0].type != "string":
            break
        if text_of(statement.children[0])[1:-1] == "use strict":
            return True
    return False


def _inspect_exception(statement: Node, edits: Edits) -> None:
    hook = "caught" if statement.child_by_field_name("handler") else "inspect"
    edits.wrap(field(statement, "body"), "{ try ", f" catch ($error) {{ throw $sandbox.{hook}($error) }} }}")


def _note_throw(statement: Node, edits: Edits) -> None:
    value = parts(statement)[0]
    if value.type != "new_expression":
        edits.wrap(value, " $sandbox.throwing((", f"), {line_of(statement)})")


def _watch_new_promise(expression: Node, edits: Edits) -> None:
    if field(expression, "constructor").text == b"Promise" and expression.child_by_field_name("arguments"):
        edits.wrap(expression, " $sandbox.watch(", ")")
