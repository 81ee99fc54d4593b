"""The shapes in which models send scripts."""

import json

import pytest

SHAPES = {
    "fence": ("```js\nreturn 1;\n```", 1),
    "fence with prose and CRLF": ("Here it is:\r\n```typescript\r\nreturn 1 as number\r\n```\r\nThat's all.", 1),
    "fence on one line": ("```return 1```", 1),
    "fence left open": ("\n```\nreturn 1", 1),
    "fence in a comment": ("/*\n```js\nreturn 2\n```\n*/\nreturn 1", 1),
    "fence in a fenced string": ("```js\nreturn '```'.length\n```", 3),
    "fences in a fenced comment": ("```js\n/*\n```\n2\n```\n*/\nreturn 1\n```", 1),
    "arrow that asks for callTool": ("async callTool => (await callTool('echo', { a: 1 })).a", 1),
    "main that asks for callTool": ("const main = (callTool: any) => callTool('echo')", {}),
    "default that asks for callTool": ("export default async ({ callTool }) => callTool('echo')", {}),
    "main with a default": ("async function main({ a } = { a: 1 }) { return a }", 1),
    "shebang": ("#!/usr/bin/env node\nreturn 1", 1),
    "last expression": ("const a = 1\na + 1;; // done", 2),
    "last expression before a comment": ("1 // note", 1),
    "last call before comments": ("if (true) await callTool('echo') /* a */ // b\n// c", {}),
    "default before a comment": ("export default async () => 1 // note", 1),
    "object before a comment": ("const a = 1;\n{ a } // note", {"a": 1}),
    "last expression after an early return": ("if (false) return 1;\n2", 2),
    "last expression in branches": ("try { if (false) { 1 } else if (true) 2 } catch { 3 }", 2),
    "last expression before helpers": ("twice(2);\nfunction twice(x) { return 2 * x }", 4),
    "object": ("const a = 1;\n{ a, b: 2 }", {"a": 1, "b": 2}),
    "shorthand object": ("const a = 1, b = 2;\n{ a, b }", {"a": 1, "b": 2}),
    "arrow": ("async () => (await callTool('echo', { a: 1 })).a", 1),
    "arrow in parentheses": ("(async () => { return 1 });", 1),
    "anonymous function": ("async function () { return 1 }", 1),
    "immediately invoked": ("(async () => 1)()", 1),
    "trailing function": ("function one() { return 1 }\nasync function go() { return one() }", 1),
    "trailing recursive function": ("const go = (n = 3) => n && n + go(n - 1)", 6),
    "main before helpers": ("async function main() { return one() }\nfunction one() { return 1 }", 1),
    "main called": ("let n = 0; async function main() { return ++n }\nmain().catch(console.error);", 1),
    "main called first": ("let n = 0; main();\nfunction main() { return ++n }", 1),
    "main named": ("const main = async () => 1;\nmain", 1),
    "default function": ("export const a = 1;\nexport default async function () { return a }", 1),
    "default named function": ("export default function go() { return one }\nconst one = 1", 1),
    "default arrow": ("export default async () => 1", 1),
    "default name": ("function go() { return 1 }\nfunction other() {}\nexport default go;", 1),
    "default alias": ("const go = () => 1, other = () => 2;\nexport { go as default }", 1),
    "default value": ("export default { a: 1 }", {"a": 1}),
    "default also called": ("let n = 0;\nexport default async function go() { return ++n }\nawait go()", 1),
    "exported main": ("export async function main() { return 1 }", 1),
    "sloppy mode": ("total = 1; return total", 1),
    "own callTool": ("const callTool = () => 1; return callTool()", 1),
}

JAVASCRIPT = {
    "comparisons that look generic": ("const a = 1, b = 2, c = 0; return a < b > (c)", True),
    "conditional that looks typed": ("const a = 0, b = 1, c = 2; return (a ? (b) : c => 3)()", 3),
    "type keywords as names": (
        "const type = 1, as = 2, declare = 3, abstract = 4; return type + as + declare + abstract",
        10,
    ),
    "keywords in text": ("return `import x; ${'async try'}` + /export {/.source", "import x; async tryexport {"),
    "async method": (
        "class A { f() { return 1 } }\n"
        "class B extends A { n = 2; async f(a, b = 4) { return super.f() + this.n + arguments[0] + b } }\n"
        "return new B().f(3)",
        10,
    ),
    "async generator": ("async function* g() { yield 1 }\nfor await (const x of g()) return x", 1),
    "async parameters reject": ("const f = async ({ a }) => a; return f(null).catch(() => 1)", 1),
    "async arrow without a semicolon": ("let n\nconst f = async () => {}\n[1].forEach(x => n = x)\nreturn n", 1),
    "async names": ("const f = async () => {}; async function g() {}; return f.name + g.name", "fg"),
    "async lengths": (
        "async function f(a, { b }, c = 1, d) {}\n"
        "const o = { async m(a, ...b) {}, g: async a => 1, h: async (a, /* b */ b, ...c) => 1 };\n"
        "return [f, o.m, o.g, o.h, async function n() {}].map((x) => x.name + x.length)",
        ["f2", "m1", "g1", "h2", "n0"],
    ),
    "async defaults and rest": ("return (async (a, b = a, ...c) => [a, b, c])(1, undefined, 3, 4)", [1, 1, [3, 4]]),
    "async directive": ("async function f() { 'use strict'; return this === undefined }\nreturn f()", True),
    "async arguments": ("async function f(a) { a = 5; return [...arguments] }\nreturn f(1, 2)", [5, 2]),
    "async arguments of an arrow": ("function f() { return (async () => arguments[0])(2) }\nreturn f(1)", 1),
    "async in a block": ("var f = 1; { async function f() {} }\nreturn f", 1),
    "async hoisted": ("return f(); async function f() { return 1 }", 1),
    "async recursion by name": ("return (async function f(n) { return n && 1 + await f(n - 1) })(2)", 2),
    "async as a variable": ("let async = 1\nasync\nfunction f() { return 2 }\nreturn [f() + async]", [3]),
    "async as a field": (
        "class A { async\nf() { return 1 } }\nreturn [Object.keys(new A()), new A().f() + 1]",
        [["async"], 2],
    ),
    "async after a field": ("class A { n = 1\nasync ['f']() { return this.n } }\nnew A().f()", 1),
    "async as a getter": ("({ get async() { return 1 } }).async", 1),
    "async in a field": ("class A { n = 1; f = async () => this.n; static async #g() {} }\nnew A().f()", 1),
    "labels": ("let n = 0; a: for (const [x] of [[1], [2]]) { try { continue a } finally { n += x } }\nn", 3),
    "directive before a declaration": ("'use strict'\nconst [a] = [1]\nreturn (function () { return !this })()", True),
    "thrown sequence": ("try { throw 1, 2 } catch (e) { return e }", 2),
    "nested async arrows": ("const add = async a => async b => a + b; return (await add(1))(2)", 3),
    "try and finally": (
        "let s = ''; try { try { throw 'a' } finally { s += 'b' } } catch (e) { s += e } return s",
        "ba",
    ),
    "promise subclass": ("class P extends Promise {}; try { await P.reject(1).then() } catch (e) { return e }", 1),
    "promise identity": (
        "const p = callTool('echo'); return p.constructor === Promise && Promise.resolve(p) === p",
        True,
    ),
}

TYPESCRIPT = {
    "annotations": ("function f(this: void, a: number, b?: string): number { return a }\nlet x!: 1; return f(1)", 1),
    "declarations": (
        "interface A { a: 1 }\ntype B = A\ndeclare const c: B\nexport type { A }\nexport type D = 1\n1",
        1,
    ),
    "assertions": ("const a = { b: [1] } as const satisfies object; return (<any>a)!.b![0] as unknown as number", 1),
    "generic call": ("const r = await callTool<{ a: number }>('echo', { a: 1 }); return r.a", 1),
    "generic call that is valid JavaScript": ("return new Set<string>(['a']).size", 1),
    "generic arrow over lines": ("const f = async <\nT,\n>(a: T): Promise<\nT\n> => a; return f(1)", 1),
    "predicate": ("return [1, null].filter((x): x is number => x !== null)", [1]),
    "overloads": ("function f(a: string): 1;\nfunction f(a: any) { return 1 }\nreturn f('')", 1),
    "type imports": ("import type { A } from 'a';\nimport { type B } from 'b';\nreturn 1", 1),
    "type namespace": ("namespace N { export type A = 1 }\nreturn 1", 1),
    "catch": ("try { throw 1 } catch (e: unknown) { return e }", 1),
    "main before a type": ("async function main(): Promise<A> { return 1 }\ntype A = number", 1),
    "enum": (
        "export const enum E { A, B = 5, C, D = B | 2, 'e-f' = 's', default = 9 }\n"
        "return [E.A, E.C, E.D, E['e-f'], E[5]]",
        [0, 6, 7, "s", "B"],
    ),
    "classes": (
        """abstract class A<T> { abstract f(): T; abstract x: 1; declare y: 1; [k: string]: any
             protected constructor(protected readonly a: number) {} }
           class B extends A<number> implements I { private static readonly z?: number = 4; w!: 1
             constructor(public b = 2, readonly c?: number) { super(1); this.d = this.b }
             public override f(): number { return this.a + this.d + this.c + B.z } }
           new B(2, 3).f()""",
        10,
    ),
}

VALUES = SHAPES | JAVASCRIPT | TYPESCRIPT


@pytest.mark.parametrize(("script", "value"), VALUES.values(), ids=VALUES)
def test_script_gives_its_value(run, script, value):
    outcome = run(script)
    assert outcome.value == value
    assert outcome.returned.hints == []


@pytest.mark.parametrize("script", ["", "// nothing", "const a = 1;", "console.log(1)", "return;"])
def test_script_without_a_value_gives_null_and_a_hint(run, script):
    returned = run(script).returned
    assert returned.text == "null"
    assert "`return" in returned.hints[0]


@pytest.mark.parametrize("use", ["{ total: p.total }", "`${p}`", "JSON.stringify([p])"])
def test_promise_used_as_its_value_gives_a_hint(run, use):
    assert "`await` missing" in run(f"const p = callTool('echo'); return {use}").returned.hints[0]


def test_promise_used_as_a_promise_gives_no_hint(run):
    script = "const p = callTool('echo'); p.id = 1; console.log(p); return [[].concat(p), p.id, p instanceof Object]"
    outcome = run(script)
    assert (outcome.value, outcome.returned.hints) == ([[{}], 1, True], [])


def test_errors_cross_with_their_causes(run):
    script = "try { atob('%') } catch (cause) { return new AggregateError([new Error('a', { cause })], 'b') }"
    assert run(script).value["errors"][0]["cause"]["name"] == "InvalidCharacterError"


def test_long_string_of_json_is_cut_by_structure(run):
    script = "return JSON.stringify({ rows: Array(9000).fill('row'), total: 9000 }, null, 2)"
    assert json.loads(run(script).value)["total"] == 9000
    assert run("return '['.repeat(4e4)").value.endswith("more characters")


def test_main_that_the_script_calls_is_not_run_again(run):
    outcome = run("const main = () => callTool('echo');\nconst result = await main();")
    assert len(outcome.calls) == 1


ERRORS = {
    "syntax": ("const a = 1;\nconst b = ;\nreturn a", "syntax_error", 2, "unexpected token"),
    "syntax after types": ("let a: number;\n\nlet a = 1;", "syntax_error", 3, "redefinition"),
    "syntax in a fence": ("```js\n\nconst b = ;\n```", "syntax_error", 3, "unexpected token"),
    "open bracket": ("if (true) {\nreturn 1", "syntax_error", 2, "bracket"),
    "stray brace": ("const a = 1;\n}\nreturn a", "syntax_error", 2, "'}'"),
    "import": ("\nimport fs from 'fs'", "syntax_error", 2, "callTool"),
    "dynamic import": ("\n\nawait import('fs')", "syntax_error", 3, "callTool"),
    "export from": ("export * from 'fs'", "syntax_error", 1, "callTool"),
    "fetch": ("\nawait fetch('/')", "script_error", 2, "callTool"),
    "require": ("require('fs')", "script_error", 1, "callTool"),
    "after types": ("type T = {\n a: 1\n};\nenum E {\nA\n}\nconst t: any = null;\nt.a", "script_error", 8, "null"),
    "in a function": ("async function main() {\n await 1;\n throw new Error('no')\n}", "script_error", 3, "Error: no"),
    "in a built-in": ("\nJSON.parse('{')", "script_error", 2, "SyntaxError"),
    "in a timer": ("setTimeout(() => {\nnull.a });\nawait new Promise(() => {})", "script_error", 2, "null"),
    "thrown object": ("throw { a: 1 }", "script_error", 1, '{"a":1}'),
    "thrown string": ("try { throw 'a' } catch {}\nthrow 'b'", "script_error", 2, '"b"'),
    "DOMException": ("\natob('%')", "script_error", 2, "InvalidCharacterError: "),
    "two blocks": ("```js\nreturn 1\n```\nOr:\n```js\nreturn 2\n```", "syntax_error", 5, "one code block"),
    "await in a plain function": ("await 1;\n[1].map((n) => await f(n))", "syntax_error", 2, "not `async`"),
    "namespace": ("namespace N { export const a = 1 }", "syntax_error", 1, "only types"),
    "tool as a function": ("await crm_list()", "script_error", 1, "callTool"),
    "parsed twice": ("JSON.parse(await callTool('echo'))", "script_error", 1, "already parsed"),
    "await forgotten": ("callTool('echo').rows.length", "script_error", 1, '"rows" of a promise'),
    "thrown null": ("throw null", "script_error", 1, "null"),
    "thrown proxy": ("const p = Proxy.revocable({}, {}); p.revoke(); throw p.proxy", "script_error", 1, ""),
    "long message": ("throw new Error('\\0\\ud800'.repeat(1e5))", "script_error", 1, "\0\ufffd"),
    "bare rejection": ("\nPromise.reject(new Error('no'));\nreturn 1", "script_error", 2, "no"),
    "never settles": ("await new Promise(() => {})", "script_error", None, "never settle"),
    "value never settles": ("return [new Promise(() => {})]", "script_error", None, "never settle"),
    "forged code": ("throw Object.assign(new Error('out of memory'), { code: 'denied' })", "script_error", 1, "out of"),
}


@pytest.mark.parametrize(("script", "code", "line", "words"), ERRORS.values(), ids=ERRORS)
def test_failure_names_its_cause_and_line(run, script, code, line, words):
    failed = run(script).failed
    assert (failed.code, failed.line, failed.call, failed.reusable) == (code, line, None, True)
    assert words in failed.message
    assert run("return 1").value == 1


# Each fails on the line that ends in a comment.
MISTAKES = [
    "null.x //",
    "return a.b.c //",
    "const { x } = a.b; //\nreturn x",
    "const [x] = a.b; //\nreturn x",
    "const b = 1,\nc = nope; //\nreturn c",
    "const r = a\n.b\n.c //\n.d;\nreturn r",
    "return [a]\n.map((x) => x)\n.nope() //\n.join()",
    "return `x\n${a.b.c /*//*/}\n`",
    "return {\nx: a.b,\ny: a.b.c, //\nz: a.c }",
    "const x = a.c;\nconst y = a.b.c; //\nconst z = a.c",
    "if (a.b.c) { //\nString(a.c) }",
    "for (const x of a.b) { //\nString(x) }",
    "return [a].map((x) =>\nx.b.c) //",
    "await callTool('echo', {\nq: a.b.c }) //",
    "const b: {\nc: 1 } =\n(a as any).b!.c //",
    "const b = 1;\nb = 2 //",
]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_runtime_error_is_on_its_own_line(run, mistake):
    script = f"const a = {{}};\r\n{mistake}"
    assert run(script).failed.line == script.partition("//")[0].count("\n") + 1


@pytest.mark.parametrize(
    "script",
    [
        "const f = () => f() + 1; f()",
        "const f = () => { console.log(); f() }; f()",
        "JSON.parse('['.repeat(1e6))",
    ],
)
def test_stack_overflow_fails_only_its_script(run, script):
    failed = run(script).failed
    assert failed.code == "script_error"
    assert "stack" in failed.message
    assert run("const f = (n) => n && 1 + f(n - 1); f(2000)").value == 2000


@pytest.mark.parametrize(
    "script",
    [
        "}); callTool('echo'); (async () => {",
        "} callTool('echo'); {",
        "} async function $script() { callTool('echo')",
        "callTool('echo') } /*",
    ],
)
def test_stray_braces_run_nothing(run, script):
    outcome = run(script)
    assert (outcome.failed.code, outcome.calls) == ("syntax_error", [])


def test_longest_script_runs(run):
    script = "let n: number = 0;\n" + "try { await (async () => n++)() } catch {}\n" * 2300 + "n"
    assert run(script).value == 2300
