"""Gives a value to a script that has no final `return`, and takes `export` out of it."""

from collections import Counter

from tree_sitter import Node

from sandbox.worker.script.lines import MARK
from sandbox.worker.script.syntax import Edits, end_of_code, parse, parts, text_of, walk

_FUNCTIONS = {"arrow_function", "function_expression"}
_VARIABLES = {"lexical_declaration", "variable_declaration"}
_HOISTED = {"function_declaration", "generator_function_declaration"}
_REFERENCES = {"identifier", "shorthand_property_identifier"}
_DEFAULT = "$default"


def give_value(root: Node, edits: Edits) -> None:
    """In order: the default export, `main`, a trailing function, the last expression.

    A function is run only if the script does not use it itself, so that it never runs twice.
    """
    statements, default = _remove_exports(root, edits)
    if not statements and default is None:
        return
    if statements and statements[-1].type == "return_statement":
        return
    functions = {name: node for statement in statements for name, node in _functions_in(statement)}
    trailing = [name for name, _ in _functions_in(statements[-1])] if statements else []
    candidates = [name for name in (default, "main", *trailing[-1:]) if name in functions]
    unused = _unused(candidates, functions, statements)
    entry = default if default is not None and default not in functions else next(iter(unused), None)
    if entry is not None:
        holder = functions.get(entry) or next((node for node in statements if node.type == "export_statement"), None)
        edits.insert(root.end_byte, f"\n;return $sandbox.enter({entry}{_arguments(holder)});")
    else:
        _return_last(statements, edits)


def _remove_exports(root: Node, edits: Edits) -> tuple[list[Node], str | None]:
    """Returns the statements, with exported declarations unwrapped, and the name of the default export."""
    statements = []
    default = None
    for statement in parts(root):
        if statement.type != "export_statement" or statement.has_error:
            if statement.type != "empty_statement":
                statements.append(statement)
        elif declaration := statement.child_by_field_name("declaration"):
            edits.blank(statement.start_byte, declaration.start_byte)
            statements.append(declaration)
            if statement.children[1].type == "default":
                default = text_of(declaration.child_by_field_name("name")) or None
        elif (value := statement.child_by_field_name("value")) and value.type != "identifier":
            edits.blank(statement.start_byte, value.start_byte)
            edits.wrap(value, f"const {_DEFAULT} = ", ";")
            statements.append(statement)
            default = _DEFAULT
        else:
            edits.replace(statement, ";")
            default = text_of(value) or _exported_as_default(statement) or default
    return statements, default


def _exported_as_default(statement: Node) -> str | None:
    for node in walk(statement):
        if node.type == "export_specifier" and text_of(node.child_by_field_name("alias")) == "default":
            return text_of(node.child_by_field_name("name"))
    return None


def _functions_in(statement: Node) -> list[tuple[str, Node]]:
    """The functions that a statement declares, each with the node that holds its name and body."""
    if statement.type == "function_declaration":
        declared = [statement]
    elif statement.type in _VARIABLES:
        declared = [node for node in parts(statement) if _is_function(node.child_by_field_name("value"))]
    else:
        return []
    return [(text_of(node.child_by_field_name("name")), node) for node in declared]


def _is_function(node: Node | None) -> bool:
    node = _unwrapped(node)
    return node is not None and node.type in _FUNCTIONS


def _unwrapped(node: Node | None) -> Node | None:
    while node is not None and node.type == "parenthesized_expression":
        node = next(iter(parts(node)), None)
    return node


def _arguments(holder: Node | None) -> str:
    """Gives `callTool` to an entry point that asks for it by name, as `(callTool)` or `({ callTool })`."""
    function = _unwrapped(holder and (holder.child_by_field_name("value") or holder))
    parameters = function and (function.child_by_field_name("parameters") or function.child_by_field_name("parameter"))
    if parameters is None:
        return ""
    first = next(iter(parts(parameters)), parameters)
    pattern = first.child_by_field_name("pattern") or first
    if text_of(pattern) == "callTool":
        return ", globalThis.callTool"
    names = map(text_of, parts(pattern)) if pattern.type == "object_pattern" else ()
    return ", globalThis" if "callTool" in names else ""


def _unused(names: list[str], functions: dict[str, Node], statements: list[Node]) -> list[str]:
    """Those of the named functions that nothing mentions, other than themselves."""
    if not names:
        return []
    uses: Counter[str] = Counter()
    for statement in statements:
        for node in walk(statement):
            if node.type in _REFERENCES and (name := text_of(node)) in names:
                uses[name] += not functions[name].start_byte <= node.start_byte < functions[name].end_byte
    return [name for name in names if not uses[name]]


def _return_last(statements: list[Node], edits: Edits) -> None:
    """Follows the last statement into its branches, as `eval` does."""
    last = _last_to_run(statements)
    if last is not None and _is_object(last):
        edits.wrap(last, f"{MARK} return (", ")")
        return
    pending = [last]
    while pending:
        node = pending.pop()
        if node is None or node.has_error:
            continue
        match node.type:
            case "expression_statement":
                expression = parts(node)[0]
                edits.wrap(node, f"{{ {MARK} ", " }")
                if expression.type == "identifier" or _is_function(expression):
                    edits.wrap(expression, "return $sandbox.enter(", f"{_arguments(expression)})")
                else:
                    edits.wrap(expression, "return (", ")")
            case "statement_block" | "else_clause":
                pending.append(_last_to_run(parts(node)))
            case "if_statement":
                pending += map(node.child_by_field_name, ("consequence", "alternative"))
            case "try_statement" | "catch_clause":
                pending += map(node.child_by_field_name, ("body", "handler"))


def _last_to_run(statements: list[Node]) -> Node | None:
    running = (node for node in reversed(statements) if node.type not in _HOISTED and node.type != "empty_statement")
    return next(running, None)


def _is_object(statement: Node) -> bool:
    """`{ sum, count }` standing alone parses as a block, in which it would mean nothing."""
    text = (statement.text or b"")[: end_of_code(statement) - statement.start_byte]
    return text.startswith(b"{") and text.endswith(b"}") and not parse(b"(%s)" % text).has_error
