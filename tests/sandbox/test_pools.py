from concurrent.futures import ThreadPoolExecutor, as_completed

from tests.support.processes import eventually


def test_a_full_pool_queues_a_few_scripts_and_turns_the_rest_away(make_tenant, upstream):
    tenant = make_tenant(upstream.source(), limits={"max_concurrent_executions": 2})
    with ThreadPoolExecutor(20) as threads:
        replies = as_completed([threads.submit(tenant.execute, "await callTool('up_wait')") for _ in range(20)])
        assert [next(replies).result().code for _ in range(2)] == ["busy", "busy"]
        assert len(eventually(lambda: len(upstream.calls) >= 2 and upstream.calls)) == 2
        upstream.gate.set()
        assert [reply.result().value for reply in replies] == [{}] * 18


def test_a_timeout_keeps_the_console_and_spares_the_next_script(make_tenant):
    tenant = make_tenant(timeout_ms=300, limits={"worker_pool_size": 1})
    reply = tenant.execute("console.log('before'); for (;;);")
    assert (reply.code, reply.texts[1]) == ("timeout", "Console:\nbefore")
    tenant.change_policy(timeout_ms=15_000)
    assert tenant.execute("globalThis.left = 1").value == 1
    assert tenant.execute("typeof left").text == "undefined"


def test_the_memory_limit_follows_the_policy(make_tenant):
    tenant = make_tenant(memory_limit_mb=8)
    script = "new Uint8Array(20e6).length"
    assert tenant.execute(script).code == "memory_limit"
    tenant.change_policy(memory_limit_mb=64)
    assert tenant.execute(script).value == 20e6


def test_a_timeout_tells_a_timer_from_a_loop(make_tenant):
    tenant = make_tenant(timeout_ms=1000)
    assert "waiting on a timer" in tenant.execute("await new Promise(wake => setTimeout(wake, 9000))").message
    assert "still running" in tenant.execute("await new Promise(wake => setTimeout(wake, 1)); for (;;);").message


def test_a_value_may_hold_half_an_emoji(make_tenant):
    tenant = make_tenant()
    assert tenant.execute("({cut: 'a😀'.slice(0, 2)})").value == {"cut": "a\ud83d"}
    assert tenant.rows("executions/")[0]["result"] == {"cut": "a\ud83d"}
