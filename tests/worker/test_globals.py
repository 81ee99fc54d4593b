"""The console, timers, the clock and randomness."""

import uuid

import pytest

from sandbox.worker.protocol import MAX_CONSOLE_CHARS, Kind
from tests.worker.driver import START

LOGS = {
    "console.log('a', 1, [undefined, NaN, 2n], { b: 'c' })": ['a 1 [undefined,NaN,2] {"b":"c"}'],
    "console.warn(new Map([['a', new Set([1])]]), new Error('no'))": ['[warn] {"a":[1]} Error: no'],
    "const a = { f() {} }; a.a = a; console.dir(a)": ['{"f":[Function f],"a":[Circular]}'],
    "console.info('%s is %i%%', 'a', 1.5, 'b')": ["a is 1% b"],
    "console.log('\\0😀\\ud800')": ["\0😀\ufffd"],
    "console.log({ get a() { throw 1 } })": ['{"a":[cannot be shown]'],
    "console.group('g'); console.count(); console.groupEnd(); console.count()": ["g", "  default: 1", "default: 2"],
    "console.assert(true); console.assert(false, 'a')": ["[error] Assertion failed: a"],
    "console.time('t'); await new Promise((r) => setTimeout(r, 50)); console.timeEnd('t')": ["t: 50 ms"],
}


@pytest.mark.parametrize(("script", "logs"), LOGS.items(), ids=range(len(LOGS)))
def test_console(run, script, logs):
    assert run(script).logs == logs


@pytest.mark.parametrize("entry", ["'x'.repeat(999)", "", "Array(1e4).fill({ a: '😀' })"])
def test_console_is_capped_and_says_so(run, entry):
    logs = run(f"const entry = [{entry}]; for (let i = 0; i < 1e4; i++) console.log(...entry)").logs
    assert MAX_CONSOLE_CHARS / 2 < len("\n".join(logs)) <= MAX_CONSOLE_CHARS
    assert [log for log in logs if "dropped" in log] == logs[-1:]


def test_console_entry_leaves_before_an_endless_loop(worker):
    worker.start("console.log('here'); for (;;);")
    frame = worker.receive()
    assert (frame.kind, frame.body) == (Kind.LOG, b"here")


def test_timers_fire_by_time_then_by_order_with_jobs_between(run):
    outcome = run("""
        const seen = [];
        for (const ms of [30, 10, 50, 20, 40]) setTimeout((n) => seen.push(n), ms, ms);
        clearTimeout(setTimeout(() => seen.push('cleared'), 15));
        setImmediate(() => queueMicrotask(() => seen.push('job')));
        setTimeout(() => seen.push('zero'));
        const interval = setInterval(() => seen.push('tick') > 6 && clearInterval(interval), 22);
        await new Promise((resolve) => setTimeout(resolve, 100));
        return [seen, Date.now()];
    """)
    assert outcome.value == [["job", "zero", 10, 20, "tick", 30, 40, "tick", 50], START + 100]


def test_pending_timers_do_not_hold_a_finished_script(run):
    assert run("setInterval(() => {}, 5); return 1").clock == START


def test_clock_is_the_frames_in_utc(run):
    script = "class Day extends Date {}; return [new Day(), new Date().getHours(), new (new Date().constructor)()]"
    assert run(script).value == ["2023-11-14T22:13:20.000Z", 22, "2023-11-14T22:13:20.000Z"]


def test_busy_wait_ends(run):
    assert run("const end = Date.now() + 20; while (Date.now() < end); return performance.now() >= 20").value


def test_randomness_is_a_function_of_the_seed(run):
    script = "return [Math.random(), Math.random(), crypto.randomUUID(), crypto.getRandomValues(new Uint32Array(2))]"
    first = run(script).value
    assert first == run(script).value
    assert all(a != b for a, b in zip(first, run(script, seed="0" * 32).value, strict=True))
    assert first[0] != first[1]
    assert 0 <= first[0] < 1
    assert uuid.UUID(first[2]).version == 4


def test_nothing_reveals_the_host(run):
    names = ["WeakRef", "FinalizationRegistry", "Atomics", "SharedArrayBuffer", "emit", "load", "guest", "std", "os"]
    assert run(f"return {names}.filter((name) => eval(`typeof ${{name}}`) !== 'undefined')").value == []


def test_lazy_global_can_be_replaced(run):
    assert run("globalThis.setTimeout = 1; var crypto = 2; return setTimeout + crypto").value == 3


def test_lazy_global_can_be_first_used_at_the_stacks_limit(run, engine):
    if engine == "wasm":
        pytest.skip("a stack overflow cannot be caught")
    script = """
        const dive = (then) => { try { return dive(then) } catch { return then() } };
        const use = (names) => (names.length ? dive(() => globalThis[names[0]] && use(names.slice(1))) : 1);
        return use(["Date", "setTimeout", "crypto", "console"]);
    """
    assert run(script).value == 1


def test_loading_again_and_again_cannot_outgrow_the_process_stack(run):
    script = """
        Object.keys = null; // so that Intl fails to load each time
        const load = () => { try { Intl } catch {} };
        const deep = (depth, n) => (depth ? deep(depth - 1, n) : (load(), n ? deep(3000, n - 1) : 1));
        return deep(3000, 60);
    """
    assert "stack" in run(script).failed.message


def test_every_lazy_file_can_be_used_in_one_script(run):
    script = """
        console.log(new Map(), Intl, structuredClone(1), new TextEncoder(), Math.random(), setTimeout);
        return [new URL("http://a.b/?c=1").searchParams.get("c"), new Date(0).toLocaleDateString(),
                1e3.toLocaleString(), "a".localeCompare("B")];
    """
    assert run(script).value == ["1", "1/1/1970", "1,000", -1]
