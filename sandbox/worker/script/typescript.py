"""Turns TypeScript into JavaScript by blanking types out, so that all else stays where it was."""

import json

from tree_sitter import Node, Query, QueryCursor

from sandbox.worker.script.syntax import LANGUAGE, Edits, field, imports_only_types, parts, text_of, walk

_TYPES = {
    *("type_annotation", "type_predicate_annotation", "asserts_annotation", "type_arguments", "type_parameters"),
    *("accessibility_modifier", "override_modifier", "implements_clause"),
}
_DECLARATIONS = {
    *("interface_declaration", "type_alias_declaration", "ambient_declaration", "function_signature"),
    *("method_signature", "abstract_method_signature", "index_signature"),
}
_MARKS = {
    "abstract_class_declaration": {"abstract"},
    "method_definition": {"?"},
    "non_null_expression": {"!"},
    "optional_parameter": {"?", "readonly"},
    "public_field_definition": {"?", "!", "readonly"},
    "required_parameter": {"readonly"},
    "variable_declarator": {"!"},
}
_PROPERTY_MODIFIERS = {"accessibility_modifier", "override_modifier", "readonly"}
_VARIABLE_NAMES = {"identifier", "shorthand_property_identifier_pattern"}
_TYPE_ARGUMENTS = Query(LANGUAGE, "(type_arguments) @types")


def has_generic_call(root: Node, source: bytes) -> bool:
    """Whether some `f<T>(x)`, which JavaScript reads as two comparisons, names a T that is no variable."""
    if b"<" not in source:
        return False
    type_names: set[bytes | None] = set()
    end = 0
    for arguments in sorted(QueryCursor(_TYPE_ARGUMENTS).captures(root).get("types", ()), key=lambda n: n.start_byte):
        if arguments.start_byte >= end:  # not nested in the one before
            end = arguments.end_byte
            type_names |= {node.text for node in walk(arguments) if node.type in ("type_identifier", "predefined_type")}
    if not type_names:
        return False
    variables = {node.text for node in walk(root) if node.type in _VARIABLE_NAMES}
    return not type_names <= variables | {b"Infinity", b"NaN"}


def strip(root: Node, source: bytes) -> bytes:
    edits = Edits(source)
    stack = [root]
    while stack:
        stack += _strip_node(stack.pop(), edits)
    return edits.apply()


def _strip_node(node: Node, edits: Edits) -> list[Node]:
    """Returns the children that may still hold types."""
    kind = node.type
    if kind in _TYPES:
        edits.erase(node)
        return []
    if _declares_only_types(node):
        edits.replace(node, ";")  # or the statements on either side might run together
        return []
    if kind in _MARKS:
        for child in node.children:
            if child.type in _MARKS[kind]:
                edits.erase(child)
    if node.has_error:
        return node.named_children
    match kind:
        case "as_expression" | "satisfies_expression":
            edits.blank(node.children[0].end_byte, node.end_byte)
            return node.children[:1]
        case "expression_statement" | "lexical_declaration" | "return_statement" if node.children[-1].type != ";":
            edits.wrap(node, "", ";")  # a type at its end may have been all that ended it
        case "arrow_function":
            _keep_arrow_together(node, edits)
        case "formal_parameters":
            _erase_this_parameter(node, edits)
        case "method_definition" if text_of(field(node, "name")) == "constructor":
            _assign_parameter_properties(node, edits)
        case "enum_declaration":
            return _build_enum(node, edits)
    return node.named_children


def _declares_only_types(node: Node) -> bool:
    match node.type:
        case "import_statement":
            return imports_only_types(node)
        case "export_statement":
            return any(child.type == "type" or _declares_only_types(child) for child in node.children)
        case "public_field_definition":
            return any(child.type in ("declare", "abstract") for child in node.children)
        case "internal_module":
            body = node.child_by_field_name("body")
            return body is not None and all(map(_declares_only_types, parts(body)))
    return node.type in _DECLARATIONS


def _keep_arrow_together(arrow: Node, edits: Edits) -> None:
    """Moves the parentheses over the types beside them, since no line may end after `async` or before `=>`."""
    parameters = arrow.child_by_field_name("parameters")
    if parameters is None:
        return
    if generics := arrow.child_by_field_name("type_parameters"):
        edits.erase(parameters.children[0])
        edits.wrap(generics, "(", "")
    if result := arrow.child_by_field_name("return_type"):
        edits.erase(parameters.children[-1])
        edits.wrap(result, "", ")")


def _erase_this_parameter(parameters: Node, edits: Edits) -> None:
    first, *rest = parts(parameters) or [parameters]
    if text_of(first.child_by_field_name("pattern")) == "this":
        edits.blank(first.start_byte, rest[0].start_byte if rest else parameters.end_byte - 1)


def _assign_parameter_properties(constructor: Node, edits: Edits) -> None:
    names = [
        text_of(field(parameter, "pattern"))
        for parameter in parts(field(constructor, "parameters"))
        if any(child.type in _PROPERTY_MODIFIERS for child in parameter.children)
    ]
    body = field(constructor, "body")
    offset = next((statement.end_byte for statement in parts(body) if _calls_super(statement)), body.start_byte + 1)
    edits.insert(offset, "".join(f";this.{name} = {name};" for name in names))


def _calls_super(statement: Node) -> bool:
    if statement.type != "expression_statement":
        return False
    callee = statement.children[0].child_by_field_name("function")
    return callee is not None and callee.type == "super"


def _build_enum(enum: Node, edits: Edits) -> list[Node]:
    """Returns the members' initialisers, which stay in place."""
    name, body = text_of(field(enum, "name")), field(enum, "body")
    mentioned = {text_of(node) for node in walk(body) if node.type == "identifier"}
    edits.blank(enum.start_byte, body.start_byte)
    edits.wrap(enum, f"var {name} = {name} || {{}}; {{ const $enum = {name}; let $value = -1; ", "}")
    for token in body.children:
        if not token.is_named:
            edits.erase(token)
    initialisers = []
    for member in parts(body):
        label = member.child_by_field_name("name") or member
        key = text_of(label) if label.type == "string" else json.dumps(text_of(label))
        store = f'; $enum[{key}] = $value; if (typeof $value === "number") $enum[$value] = {key};'
        if text_of(label) in mentioned:
            store += f"const {text_of(label)} = $value;"
        edits.erase(label)
        if value := member.child_by_field_name("value"):
            initialisers.append(value)
        edits.wrap(member, "$value" if value else "$value++", store)
    return initialisers
