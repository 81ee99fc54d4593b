"""Says what to do about the mistakes that models often make, and that the engine's messages do not explain."""

import re

from tree_sitter import Node

from sandbox.worker.script.syntax import line_of, walk

_CALL_TOOL = "If you meant a tool, call it as `await callTool(name, args)`."
_BY_MESSAGE = {
    r"ReferenceError: Buffer is not defined": "Use atob, btoa, TextEncoder and TextDecoder.",
    r"ReferenceError: (module|exports) is not defined": "End the script with `return <value>`.",
    r"ReferenceError: (sleep|delay) is not defined": "Use `await new Promise((r) => setTimeout(r, ms))`.",
    r"ReferenceError: (process|window|document|Deno|Bun|XMLHttpRequest|AbortController|axios|fs) is not defined": (
        "The only way out of the sandbox is `await callTool(name, args)`."
    ),
    r"ReferenceError: (tools?|codemode|mcp|search|[a-z][a-z\d]*_\w+) is not defined": _CALL_TOOL,
    r"SyntaxError: unexpected token: 'object'": "JSON.parse was given an object. callTool's result is already parsed.",
    r"TypeError: cannot convert BigInt to number": "Integers past 2^53 arrive as BigInt. Use String(n), or 1n for 1.",
    r"RangeError: too many arguments in function call": "Use a loop, reduce or concat in place of `...`.",
}
_PATTERNS = [(re.compile(pattern), advice) for pattern, advice in _BY_MESSAGE.items()]
_FUNCTIONS = {
    *("arrow_function", "function_declaration", "function_expression", "method_definition"),
    *("generator_function", "generator_function_declaration"),
}


def for_exception(message: str) -> str:
    """The message, with any advice."""
    return next((f"{message}\n{advice}" for pattern, advice in _PATTERNS if pattern.match(message)), message)


def for_syntax(root: Node, line: int | None) -> str | None:
    """Names what the engine cannot compile on that line, if it is something that our parser accepts."""
    for node in walk(root):
        if line_of(node) != line:
            continue
        if node.type == "decorator":
            return "decorators are not supported"
        if node.type == "internal_module":
            return "a namespace may hold only types. Use a plain object"
        awaits = node.type == "await_expression" or (node.type == "for_in_statement" and _has_token(node, "await"))
        if awaits and not _may_await(node):
            return "`await` is inside a function that is not `async`. Make it async, and await what it returns"
    return None


def _may_await(node: Node) -> bool:
    scope = node.parent
    while scope is not None and scope.type not in _FUNCTIONS:
        scope = scope.parent
    return scope is None or _has_token(scope, "async")


def _has_token(node: Node, token: str) -> bool:
    return any(child.type == token for child in node.children)
