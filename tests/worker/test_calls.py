"""Calls, and who answers for their failures."""

import pytest

from sandbox.worker.protocol import Kind, pack
from tests.worker.driver import START

UNHANDLED = {
    "awaited": "await FAIL",
    "not awaited": "FAIL; return 1",
    "kept": "const p = FAIL; await callTool('echo'); return 1",
    "returned inside": "return { a: [FAIL] }",
    "then": "FAIL.then(() => 1).then(() => 2); return 1",
    "finally": "FAIL.finally(() => {}); return 1",
    "rethrown": "FAIL.catch((e) => { throw e }); return 1",
    "rejected again": "FAIL.catch((e) => Promise.reject(e)); return 1",
    "rejected bare": "try { await FAIL } catch (e) { Promise.reject(e) } return 1",
    "function in a block": "{ async function go() { await FAIL } go() } return 1",
    "tampered with": "try { await FAIL } catch (e) { e.code = 'x'; e.stack = ''; throw e }",
    "forEach": "[1].forEach(async (x) => { await FAIL }); return 1",
    "map": "[1].map(async function () { return FAIL }); return 1",
    "function": "async function f() { try { await FAIL } catch (e) { throw e } } f(); return 1",
    "method": "({ async f() { await FAIL } }).f(); return 1",
    "all": "Promise.all([FAIL]); return 1",
    "resolve": "Promise.resolve(FAIL); return 1",
    "wrapped": "new Promise((resolve, reject) => FAIL.then(resolve, reject)); return 1",
    "stalls its waiter": "await new Promise(async (resolve) => resolve(await FAIL))",
}

HANDLED = {
    "catch clause": "try { await FAIL } catch {}",
    "catch method": "FAIL.then(() => 1).finally(() => {}).catch(() => {})",
    "late": "const p = FAIL; await new Promise((r) => setTimeout(r, 5)); await p.catch(() => {})",
    "late await": "const p = (async () => FAIL)(); await callTool('echo'); try { await p } catch {}",
    "in forEach": "[1].forEach(async () => { try { await FAIL } catch ({ code }) {} })",
    "by the caller": "const f = async () => { await FAIL }; const g = async () => f(); try { await g() } catch {}",
    "all": "try { await Promise.all([1, 2].map(async () => FAIL)) } catch {}",
    "allSettled": "await Promise.allSettled([FAIL, FAIL])",
    "any": "await Promise.any([FAIL, callTool('echo')])",
    "race lost": "await Promise.race([FAIL, 1])",
    "timeout won": "await new Promise((resolve, reject) => { FAIL.then(resolve, reject); resolve() })",
    "for await": "try { for await (const x of [FAIL]); } catch {}",
    "generator": "async function* g() { yield FAIL } try { await g().next() } catch {}",
    "fromAsync": "await Array.fromAsync([FAIL]).catch(() => {})",
    "finally returns": "await (async () => { try { await FAIL } finally { return } })()",
    "rejected bare": "await FAIL.catch((e) => Promise.reject(e)).catch(() => {})",
    "in eval": "await eval(`(async () => { try { await FAIL } catch {} })()`)",
}


@pytest.mark.parametrize("script", UNHANDLED.values(), ids=UNHANDLED)
def test_unhandled_failure_fails_the_script_at_its_call(run, script):
    failed = run("await callTool('echo');\n" + script.replace("FAIL", "callTool('fail')")).failed
    assert (failed.call, failed.line, failed.message) == (2, 2, "quota exceeded")


@pytest.mark.parametrize("script", HANDLED.values(), ids=HANDLED)
def test_handled_failure_does_not(run, script):
    outcome = run(script.replace("FAIL", "callTool('fail')") + "; return 1")
    assert outcome.value == 1
    assert outcome.calls[0][0] == "fail"


def test_mistake_in_a_function_that_nobody_awaits_fails_the_script(run):
    failed = run("[1].forEach(async () => {\n(await callTool('echo')).a.b });\nreturn 1").failed
    assert (failed.code, failed.line, failed.call) == ("script_error", 2, None)


def test_failure_is_an_error_with_a_code(run):
    script = "try { await callTool('fail') } catch (e) { return [e instanceof Error, e] }"
    assert run(script).value == [True, {"name": "Error", "message": "quota exceeded", "code": "tool_error"}]


def test_copy_of_a_failure_is_the_scripts_own(run):
    failed = run("try { await callTool('fail') } catch (e) { throw Object.assign(new Error(e.message), e) }").failed
    assert (failed.code, failed.call) == ("script_error", None)


@pytest.mark.parametrize("ending", ["return 1", "throw 1"])
def test_script_ends_only_when_its_calls_have_settled(run, ending):
    assert len(run(f"callTool('echo').then(() => callTool('echo')); {ending}").calls) == 2


def test_value_is_read_once_the_calls_have_settled(run):
    script = "const all = []; [1, 2].forEach(async (n) => all.push(await callTool('echo', { n }))); return all"
    assert run(script).value == [{"n": 1}, {"n": 2}]


def test_parallel_calls_leave_together_and_settle_in_the_order_answered(worker):
    worker.start(
        "const order = []; await Promise.all([1, 2, 3].map((n) => callTool('t').then(() => order.push(n)))); order"
    )
    assert [worker.receive()[:2] for _ in range(4)] == [(Kind.CALL, 1), (Kind.CALL, 2), (Kind.CALL, 3), (Kind.IDLE, 1)]
    worker.send(*(pack(Kind.RESULT, number, START, b"0") for number in (3, 1)))
    assert worker.receive()[:2] == (Kind.IDLE, 3)
    worker.send(pack(Kind.RESULT, 2, START, b"0"))
    assert b"[3,1,2]" in worker.receive().body


def test_flood_of_calls_is_seen_before_it_ends(worker):
    worker.start("for (let i = 0; i < 5000; i++) callTool('echo'); for (;;);")
    assert worker.receive().kind == Kind.CALL


def test_bridge_survives_a_script_that_wrecks_the_built_ins(run):
    outcome = run("""
        const { getOwnPropertyNames } = Object, wreck = () => { throw 'wrecked' }, map = new Map([['k', new Set([1])]]);
        const types = [Object, Array, String, Function, Map, Set, WeakSet, RegExp, Promise, Number, Error];
        const all = [JSON, Reflect, Math, ...types, ...types.map((type) => type.prototype)];
        const names = all.map((object) => getOwnPropertyNames(object));
        Object.prototype.get = Object.prototype.value = Object.prototype.lost = wreck;
        Array.prototype[Symbol.iterator] = wreck;
        for (let i = 0; i < all.length; i++)
          for (let j = 0; j < names[i].length; j++) try { all[i][names[i][j]] = wreck } catch {}
        Promise = Error = Map = Object = JSON = BigInt = undefined;
        console.log('%s', 'a', { b: 1 });
        let code;
        try { await callTool('fail') } catch (e) { code = e.code }
        return [code, callTool('echo', { map, id: 2n ** 60n })];
    """)
    assert outcome.value == ["tool_error", {"map": {"k": [1]}, "id": 2**60}]
    assert outcome.logs == ['a {"b":1}']
