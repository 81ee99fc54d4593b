"""A rule's `when`, in CEL.

CEL's evaluator has no budget and holds the GIL, so a condition's cost is bounded before it runs: forms that are more
than linear in the arguments are refused, and the rest are priced from their text and the size of what they read.
"""

import math
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from tenants.effects import Effect

MAX_CHARS = 1000
MAX_DEPTH = 20
MAX_INPUT_BYTES = 256 * 2**10
BUDGET_NS = 25_000_000  # for all the conditions that one call meets

# Upper bounds, measured on the evaluator.
_START_NS = 5000
_READ_NS = 50  # a byte, each time that it is read
_VALUE_NS = 1000  # a value, to hand it to the evaluator
_BODY_NS = 50  # a character of a loop's body, for each item
_MATCH_NS = 4  # a character of a pattern, for each byte of text
_PATTERN_NS = 2000  # a character of a pattern, to compile it, which happens at each use
_UNICODE_CLASS_NS = 400_000
_FOLDED_CLASS_NS = 4_000_000  # a wide one under (?i), whose every character is looked up

CALLER_FIELDS = ("id", "name", "role", "tenant")
_VARIABLES = {"args", "tool", "effect", "caller"}
_TYPES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}
_LOOPS = {"all", "exists", "exists_one"}
_FUNCTIONS = {
    *("has", "size", "contains", "startsWith", "endsWith", "matches", "int", "uint", "double", "string", "type"),
    *("timestamp", "duration", "getFullYear", "getMonth", "getDate", "getDayOfWeek", "getHours", "getMinutes"),
    *_LOOPS,
}
_TOKEN = re.compile(
    r"""//[^\n]*|[bB]?[rR]('''|\"\"\"|["']).*?\1|[bB]?('''|\"\"\"|["'])(?:\\.|[^\\])*?\2|\w+|\S""", re.DOTALL
)
_WIDE_CLASS = re.compile(r"\\[pP]|-(?:\\[xuU]|[^\0-\u07ff])|\[[^]]*?\\[wWDS]")
_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")


class ConditionError(ValueError):
    pass


class Budget:
    def __init__(self) -> None:
        self.left_ns: float = BUDGET_NS


class Condition:
    """Raises ConditionError."""

    def __init__(self, text: str) -> None:
        import cel  # slow to import, and most policies have no use for it

        if len(text) > MAX_CHARS:
            raise ConditionError(f"A condition may have {MAX_CHARS:,} characters.")
        self._tokens = [found[0] for found in _TOKEN.finditer(text) if not found[0].startswith("//")]
        self._partners = _pair_brackets(self._tokens)
        try:
            self._program = cel.compile(text)
        except ValueError as error:
            raise ConditionError(_syntax_problem(str(error))) from None
        self.variables = set(self._program.variables()) & _VARIABLES
        self.fields = self._fields_read()
        self._names = self._names_read()
        self._check_names()
        self._price()
        self._try_out()

    def holds(self, variables: dict[str, Any], budget: Budget) -> bool:
        """Raises ConditionError, with a message that repeats no value."""
        args = variables["args"]
        self._charge(budget, len(args) * _READ_NS)
        if self.fields is not None:
            wanted = {name.casefold() for name in self.fields}
            args = {name: value for name, value in args.items() if name.casefold() in wanted}
        json = msgspec.json.encode(args)
        self._charge(budget, len(json) * self._byte_ns if len(json) <= MAX_INPUT_BYTES else math.inf)
        self._charge(budget, self._fixed_ns + sum(map(json.count, b",[{")) * self._item_ns)
        self._refuse_other_spellings(args)
        try:
            verdict = self._program.execute(variables | {"args": args})
        except KeyError as error:
            missing = [name for name in error.args if name in self._tokens]
            raise ConditionError(f"{missing[0] if missing else 'a field that it reads'} is missing") from None
        except Exception:
            raise ConditionError("a value has a type or form that it does not expect") from None
        if not isinstance(verdict, bool):
            raise ConditionError("it is neither true nor false")
        return verdict

    @cached_property
    def by_effect(self) -> dict[str, bool] | None:
        """Whether it holds for a tool of each effect, unless that depends on the call."""
        if not self.variables <= {"effect"}:
            return None
        try:
            return {effect: self.holds({"args": {}, "effect": effect}, Budget()) for effect in Effect.values}
        except ConditionError:
            return None

    @staticmethod
    def _charge(budget: Budget, cost_ns: float) -> None:
        budget.left_ns -= cost_ns
        if budget.left_ns < 0:
            raise ConditionError("the arguments that it reads are too large to judge")

    def _refuse_other_spellings(self, args: dict[str, Any]) -> None:
        """Go and .NET servers read `Amount` as `amount`, so they could act on a value that was not the one judged."""
        values: list[Any] = [args]
        for value in values:
            if isinstance(value, dict):
                for name in value:
                    if name not in (spellings := self._names.get(name.casefold(), {name})):
                        raise ConditionError(f"{min(spellings)} is given in another letter case")
                values += value.values()
            elif isinstance(value, list):
                values += value

    def _at(self, position: int) -> str:
        return self._tokens[position] if 0 <= position < len(self._tokens) else ""

    def _uses(self, variable: str, start: int = 0, end: int | None = None) -> list[int]:
        positions = range(start, len(self._tokens) if end is None else end)
        return [at for at in positions if self._at(at) == variable and self._at(at - 1) != "."]

    def _calls(self) -> Iterator[tuple[int, str]]:
        for at, token in enumerate(self._tokens):
            if token.isidentifier() and token != "in" and self._at(at + 1) == "(":
                yield at, token

    def _fields_read(self) -> set[str] | None:
        """Of the arguments, or None if it may read any. A large field that it does not name then costs nothing."""
        uses = self._uses("args")
        if all(self._at(at + 1) == "." and self._at(at + 3) != "(" for at in uses):
            return {self._at(at + 2) for at in uses}
        return None

    def _names_read(self) -> dict[str, set[str]]:
        """Of fields at any depth, as in a.name, a["name"] and "name" in a, by their folded case."""
        names: dict[str, set[str]] = {}
        for at, token in enumerate(self._tokens):
            before, after = self._at(at - 1), self._at(at + 1)
            is_selected = before == "." and after != "(" and self._at(at - 2) != "caller"
            if is_selected or (_is_text(token) and ((before, after) == ("[", "]") or after == "in")):
                name = token.strip("'\"")
                names.setdefault(name.casefold(), set()).add(name)
        return names

    def _is_given_text(self, call: int) -> bool:
        return _is_text(self._at(call + 2)) and self._at(call + 3) == ")"

    def _check_names(self) -> None:
        for at, name in self._calls():
            if name in ("map", "filter"):
                raise ConditionError(f"{name}() costs more than linear time. Use all(), exists() or exists_one().")
            if name not in _FUNCTIONS:
                raise ConditionError(f"There is no function {name}. Known: {', '.join(sorted(_FUNCTIONS))}.")
            if name == "duration" and not self._is_given_text(at):  # the evaluator reads "1m2d" as a minute
                raise ConditionError('Write the duration out, as in duration("24h").')
        loop_variables = {self._at(at + 2) for at, name in self._calls() if name in _LOOPS}
        if unknown := set(self._program.variables()) - _VARIABLES - _TYPES - loop_variables:
            raise ConditionError(f"There is no variable {min(unknown)}. Use args, tool, effect or caller.")
        for at in self._uses("caller"):
            if self._at(at + 1) != "." or self._at(at + 2) not in CALLER_FIELDS:
                raise ConditionError(f"The caller has these fields: {', '.join(CALLER_FIELDS)}.")

    def _price(self) -> None:
        self._fixed_ns, self._item_ns = _START_NS, _VALUE_NS
        self._byte_ns = _READ_NS * len(self._tokens) // 4 * (1 + self._tokens.count("+"))  # each + may copy it all
        patterns = {at: self._pattern_cost(at) for at, name in self._calls() if name == "matches"}
        match_ns = sum(byte_ns for _, byte_ns in patterns.values())
        written = sum(map(len, self._tokens))  # a pattern can be run on the condition's own text too
        self._fixed_ns += sum(compile_ns for compile_ns, _ in patterns.values()) + written * match_ns
        self._byte_ns += match_ns
        repeats = 1
        for at, name in self._calls():
            if name in _LOOPS:
                end = self._partners[at + 1]
                if any(at < inner < end and other in _LOOPS for inner, other in self._calls()):
                    raise ConditionError("A loop inside a loop costs more than linear time.")
                if constants := self._constants_before(at):
                    repeats = max(repeats, constants)
                elif self._uses("args", at, end):
                    raise ConditionError("Reading args inside a loop over args costs more than linear time.")
                else:
                    compiles_ns = sum(cost[0] for inner, cost in patterns.items() if at < inner < end)
                    self._item_ns += sum(map(len, self._tokens[at:end])) * (_BODY_NS + match_ns) + compiles_ns
        self._fixed_ns *= repeats
        self._byte_ns *= repeats
        if self._fixed_ns > BUDGET_NS // 4:
            raise ConditionError(r"Its patterns are too slow. Use [a-z0-9] for \w and \d, and + for counts like {9}.")

    def _constants_before(self, loop: int) -> int:
        """The length of the list that a loop runs over, if that is written out and reads no arguments. Otherwise 0."""
        if self._at(loop - 2) != "]":
            return 0
        start = self._partners[loop - 2]
        is_index = self._at(start - 1) in _CLOSERS or self._at(start - 1).isidentifier()
        return 0 if is_index or self._uses("args", start, loop) else self._tokens[start:loop].count(",") + 1

    def _pattern_cost(self, at: int) -> tuple[int, int]:
        """To compile it, and for each byte."""
        import cel

        literal = self._at(at + 2)
        if not self._is_given_text(at):
            raise ConditionError('Write the pattern out, as in args.name.matches("^[a-z]+$").')
        pattern = str(cel.evaluate(literal))
        flags = "".join(re.findall(r"\(\?([a-zA-Z]+)[-:)]", pattern))
        if "x" in flags:  # its spaces and comments can hide a count
            raise ConditionError("Write the pattern without (?x).")
        copies = math.prod(int(count) or 1 for count in re.findall(r"(\d+)[\s,]*}", pattern))
        classes = len(re.findall(r"\\[wWdDsSbBpP]", pattern)) + ("i" in flags and not pattern.isascii())
        compile_ns = _PATTERN_NS * (len(pattern) + 10) + copies * (_PATTERN_NS + classes * _UNICODE_CLASS_NS)
        compile_ns += ("i" in flags) * len(_WIDE_CLASS.findall(pattern)) * _FOLDED_CLASS_NS
        if compile_ns < BUDGET_NS:
            try:
                cel.evaluate(f"''.matches({literal})")
            except RuntimeError:
                raise ConditionError(f"{literal} is not a valid pattern.") from None
        return compile_ns, _MATCH_NS * len(pattern) * copies

    def _try_out(self) -> None:
        try:
            verdict = self._program.execute({"args": {}, "tool": "", "effect": "", "caller": {}})
        except Exception:
            return  # it needs real values
        if not isinstance(verdict, bool):
            raise ConditionError("A condition must be true or false, as in args.amount > 100.")


compile_condition = lru_cache(maxsize=4096)(Condition)


def _is_text(token: str) -> bool:
    return token.endswith(("'", '"'))


def _pair_brackets(tokens: list[str]) -> dict[int, int]:
    partners: dict[int, int] = {}
    opened: list[int] = []
    for at, token in enumerate(tokens):
        if token in _OPENERS:
            opened.append(at)
        elif token in _CLOSERS and opened:
            partners[at] = opened.pop()
            partners[partners[at]] = at
        if len(opened) > MAX_DEPTH:
            raise ConditionError(f"A condition may nest {MAX_DEPTH} deep.")
    return partners


def _syntax_problem(message: str) -> str:
    found = re.search(r"<input>:\d+:(\d+): (?:Syntax error: )?(.*?)(?: expecting .*)?$", message, re.MULTILINE)
    return f"This is not valid CEL: {found[2]}, at column {found[1]}." if found else "This is not valid CEL."
