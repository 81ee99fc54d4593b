"""Random graphs of calls give the same result paused, killed and resumed as they do in one run."""

import json
import random
from collections import Counter

import pytest

from tests.support.approvals import decide, paused, pending

pytestmark = pytest.mark.slow

SEED = 7
GRAPHS = 30
RESTARTS = 2

# `stamp` differs between runs, and must not between the parts of one. A race is checked against its own run too.
PRELUDE = """
const stamp = `${Math.random()} ${Date.now()} ${crypto.randomUUID()}`;
const raced = [];
const call = (tool, id, input) =>
  callTool(tool, { id, input, stamp, raced: [...raced] }).then((result) => [result.id, result.input], (e) => e.code);
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const race = async (parts) => {
  raced.push(await Promise.race(parts.map((part, index) => part.then(() => index))));
  return Promise.all(parts);
};
"""


def graph(draw, names, depth, given="null"):
    kind = draw.choice(["call"] if depth == 0 else ["all", "race", "then", "then", "sleep"])
    if kind == "call":
        tool = draw.choice(["up_echo", "up_save", "up_wipe", "up_wipe"])
        return f"call('{tool}', '{draw.choice(['yes', 'yes', 'no'])}-{next(names)}', {given})"
    if kind == "sleep":
        return f"sleep({draw.randint(1, 15)}).then(() => {graph(draw, names, depth - 1, given)})"
    if kind == "then":
        first = graph(draw, names, depth - 1, given)
        return f"{first}.then((v{depth}) => {graph(draw, names, depth - 1, f'v{depth}')})"
    parts = ", ".join(graph(draw, names, draw.randrange(depth), given) for _ in range(draw.randint(2, 3)))
    return f"{'Promise.all' if kind == 'all' else 'race'}([{parts}])"


def take_writes(upstream):
    writes = [arguments for name, arguments in upstream.calls if name != "echo"]
    assert max(Counter(arguments["id"] for _, arguments in upstream.calls).values()) == 1, "a call was sent again"
    upstream.calls.clear()
    return writes


def comparable(writes):
    return sorted(json.dumps([write["id"], write["input"]]) for write in writes)


def test_pauses_and_restarts_change_no_result(own_platform, upstream):
    draw, names = random.Random(SEED), iter(range(10**6))
    scripts = [f"{PRELUDE} return {{ value: await {graph(draw, names, 3)}, stamp, raced }}" for _ in range(GRAPHS)]
    refuse = {"tools": "up_wipe", "when": "args.id.startsWith('no')", "action": "deny"}
    with own_platform.serving() as platform:
        plain = platform.tenant("plain", [upstream.source()], rules=[refuse], allow_destructive=True)
        held = platform.tenant("held", [upstream.source()], rules=[{"tools": "up_wipe", "action": "approve"}])
        admin = held.with_new_key("--role", "admin")
        expected = [plain.execute(script).value["value"] for script in scripts]
        expected_writes = take_writes(upstream)
        replies = [held.execute(script) for script in scripts]
        platform.process.kill()

    def resume_once(reply):
        return held.call("execute", resume=paused(reply)) if reply.result["isError"] else reply

    rounds = 0
    for life in range(RESTARTS):
        with own_platform.serving():
            while requests := pending(admin):
                for request in requests:
                    decide(admin, request, "approve" if request["arguments"]["id"].startswith("yes") else "reject")
                replies, rounds = [resume_once(reply) for reply in replies], rounds + 1
                if life < RESTARTS - 1:
                    break
            platform.process.kill()

    assert rounds >= 3
    assert [reply.value["value"] for reply in replies] == expected
    writes = take_writes(upstream)
    assert comparable(writes) == comparable(expected_writes)
    races = {reply.value["stamp"]: reply.value["raced"] for reply in replies}
    assert all(races[write["stamp"]][: len(write["raced"])] == write["raced"] for write in writes)
