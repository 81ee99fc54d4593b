"""Values cross whole, or are refused by name."""

import json
import re

import pytest
from hypothesis import given, settings

from sandbox.worker.protocol import MAX_NESTING, MAX_PAYLOAD_BYTES
from tests.worker.strategies import json_values

NESTED = "Array.from({ length: %d }).reduce((inner) => [inner], 0)"

WHOLE = {
    "new Map([['a', new Set([1])], [2, 3]])": {"a": [1], "2": 3},
    "new Map([[{ a: 1 }, 2]])": [[{"a": 1}, 2]],
    "new Map([[1, 'number'], ['1', 'text']])": [[1, "number"], ["1", "text"]],
    "new Map([['a', 1]]).keys()": ["a"],
    "new Date(0)": "1970-01-01T00:00:00.000Z",
    "Object.assign(new TypeError('no'), { status: 1 })": {"name": "TypeError", "message": "no", "status": 1},
    "-(2n ** 70n)": -(2**70),
    "[new Uint8Array([1, 2]), new BigInt64Array([3n]), new Uint8Array([4]).buffer]": [[1, 2], [3], [4]],
    "[/a/g, new String('s'), JSON.rawJSON('1.5')]": ["/a/g", "s", 1.5],
    "'\\0\\x1e\\n😀\\\\ud800'": "\0\x1e\n😀\\ud800",
    "{ a: undefined, b: [undefined] }": {"b": [None]},
    "new (class { a = 1; toJSON() { return new Set([this.a]) } })()": [1],
    "((shared) => [shared, shared])({})": [{}, {}],
    "JSON.parse('{\"__proto__\": 1}')": {"__proto__": 1},
    "JSON.stringify({ id: 2n ** 60n })": '{"id":1152921504606846976}',
}


@pytest.mark.parametrize(("source", "value"), WHOLE.items(), ids=range(len(WHOLE)))
def test_value_crosses_whole(run, source, value):
    outcome = run(f"await callTool('echo', {{ v: {source} }}); return [{source}, Promise.resolve()]")
    assert json.loads(outcome.calls[0][1]) == {"v": value}
    assert outcome.value == [value, None]


REFUSED = {
    "{ total: 0 / 0 }": ("invalid_arguments", "args.total is NaN"),
    "{ a: [1, { 'b c': -1 / 0 }] }": ("invalid_arguments", 'args.a[1]["b c"] is -Infinity'),
    "{ p: Promise.resolve(1) }": ("invalid_arguments", "args.p is a promise"),
    "{ f() {} }": ("invalid_arguments", "args.f is a function"),
    "{ s: Symbol() }": ("invalid_arguments", "args.s is a symbol"),
    "{ d: new Date('x') }": ("invalid_arguments", "args.d is an invalid Date"),
    "((a) => (a.b = { a }))({})": ("invalid_arguments", "args.a.b is a circular reference to args"),
    "{ get a() { throw new Error('no') } }": ("invalid_arguments", "Error: no"),
    "{ a: ['😀'.slice(0, 1)] }": ("invalid_arguments", "args.a[0] holds half of a character"),
    "{ a: { ['😀'.slice(1)]: 1 } }": ("invalid_arguments", 'The key of args.a["\\ude00"] holds half'),
    NESTED % (MAX_NESTING + 1): ("too_large", "nested"),
    "Array(1e5).fill('x'.repeat(1e6))": ("too_large", "16 MiB"),
    "{ s: '€'.repeat(6e6) }": ("too_large", "16 MiB"),
}


@pytest.mark.parametrize(("source", "refusal"), REFUSED.items(), ids=range(len(REFUSED)))
def test_arguments_that_json_would_corrupt_are_refused(fork_server, source, refusal):
    with fork_server.fork(128) as worker:
        outcome = worker.run(f"return callTool('echo', {source}).catch((e) => e.code)")
    (call,) = outcome.calls
    assert (call.tool, call.code, outcome.value) == ("echo", refusal[0], refusal[0])
    assert refusal[1] in call.message


def test_name_must_be_a_string(run):
    assert "name must be a string" in run("await callTool({ name: 'echo' })").calls[0].message


def test_deepest_value_crosses(run):
    assert run(f"return callTool('echo', {NESTED % MAX_NESTING})", reply_chars=300).returned.is_json


def test_largest_payload_crosses_both_ways(fork_server):
    length = MAX_PAYLOAD_BYTES - 20
    with fork_server.fork(256) as worker:
        outcome = worker.run(f"return callTool('echo', {{ s: '😀' + 'x'.repeat({length}) }})")
    assert len(outcome.calls[0][1]) > length
    assert outcome.value["s"].startswith("😀xxx")


def test_only_integers_past_a_double_arrive_as_bigint(run):
    numbers = "[9007199254740991, -9007199254740993, 12345678901234567.5, 1e300, 0.12345678901234567]"
    script = "return (await callTool('t')).map((n) => typeof n)"
    assert run(script, lambda _: numbers.encode()).value == ["number", "bigint", "number", "number", "number"]
    assert run("return callTool('t')", lambda _: b"9007199254740993").value == 9007199254740993


def test_loss_in_the_returned_value_comes_with_a_hint(run):
    outcome = run("return { mean: 0 / 0, f() {} }")
    assert outcome.value == {"mean": None, "f": None}
    assert "result.mean is NaN" in outcome.returned.hints[0]


def test_promises_in_the_returned_value_are_awaited_at_any_depth(run):
    script = "return new Map([['a', callTool('echo').then(() => [new Promise((r) => setTimeout(r, 9, 1))])]])"
    assert run(script).value == {"a": [1]}


@pytest.mark.parametrize(
    ("script", "code", "words"),
    [
        ("const a = []; a.push(Promise.resolve(a)); return a", "script_error", "circular"),
        ("return " + NESTED % 5000, "too_large", "nested"),
        ("return Array(20).fill('x'.repeat(1e6))", "too_large", "16 MiB"),
    ],
)
def test_value_that_cannot_be_returned_fails_the_script(run, script, code, words):
    failed = run(script).failed
    assert failed.code == code
    assert words in failed.message


def test_any_json_survives_a_round_trip(run):
    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(json_values)
    def check(value):
        script = "const v = await callTool('t'); await callTool('t', v); return v"
        outcome = run(script, lambda _: json.dumps([value]).encode())
        if re.search("[\ud800-\udfff]", json.dumps(value, ensure_ascii=False)):
            assert "toWellFormed()" in outcome.calls[1].message
        else:
            assert json.loads(outcome.calls[1][1]) == [value]
        assert outcome.value == [value]

    check()


def test_invalid_utf8_in_a_result_is_replaced(run):
    assert run("return callTool('t')", lambda _: b'["a\xff\xed\xa0"]').value == ["a\ufffd\ufffd\ufffd"]


@pytest.mark.parametrize(("length", "is_whole"), [(889, True), (890, False)])
def test_reply_budget_covers_the_value_its_hints_and_the_console(run, length, is_whole):
    outcome = run(f"console.log('a'.repeat(50)); console.log('b'.repeat(50)); 'x'.repeat({length})", reply_chars=1000)
    returned = outcome.returned
    assert len(returned.text + "".join(returned.hints) + "\n".join(outcome.logs)) + 10 <= 1000
    assert (returned.text == "x" * length, returned.hints == []) == (is_whole, is_whole)
