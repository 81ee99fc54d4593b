"""A worker is a function of its frames, however the stream that carries them is cut."""

from itertools import pairwise

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.worker.protocol import TO_WORKER, Failure, Frame, FrameReader, Kind, ProtocolError, pack
from tests.worker.driver import START

SEEDED = settings(max_examples=40, derandomize=True, deadline=None, database=None)
CALLS = 5
SCRIPT = f"""
const seen = [];
const note = (what) => {{ seen.push([what, Date.now(), Math.random()]); console.log(what) }};
await Promise.all(Array.from({{ length: {CALLS} }}, async (_, n) => {{
  setTimeout(note, 7 * n, `timer ${{n}}`);
  note(await callTool('first', {{ n }}).catch((e) => e.code));
  await callTool('second', {{ seen }});
}}));
return seen;
"""

frames = st.builds(
    Frame,
    st.sampled_from([Kind.RUN, Kind.RESULT, Kind.FAILURE]),
    st.integers(0, 2**32 - 1),
    st.floats(allow_nan=False),
    st.binary(),
)
cuts = st.sets(st.integers(1, 300))


def split(data, offsets):
    return [data[start:end] for start, end in pairwise([0, *sorted(offsets), None]) if data[start:end]]


@SEEDED
@given(st.lists(frames), cuts)
def test_frames_survive_any_splits(sent, offsets):
    reader = FrameReader(TO_WORKER)
    pieces = split(b"".join(pack(*frame) for frame in sent), offsets)
    assert [frame for piece in pieces for frame in reader.feed(piece)] == sent


@pytest.mark.parametrize("frame", [pack(Kind.TICK, body=b"x"), pack(Kind.CALL, body=b"x")])
def test_bad_frame_is_refused_by_its_header(frame):
    with pytest.raises(ProtocolError):
        list(FrameReader(TO_WORKER).feed(frame[:-1]))


def converse(worker, batches):
    """Sends each batch once the worker has consumed the one before, and returns all that it said but IDLE."""
    said, consumed = [], 1

    def listen():
        while (frame := worker.receive())[:2] != (Kind.IDLE, consumed):
            if frame.kind != Kind.IDLE:
                said.append(frame)
            if frame.kind in (Kind.RETURNED, Kind.FAILED):
                break

    worker.start(SCRIPT)
    listen()
    reader = FrameReader(TO_WORKER)
    for batch in batches:
        worker.send(batch)
        if completed := len(list(reader.feed(batch))):
            consumed += completed
            listen()
    return said


def test_any_batching_gives_the_same_calls_and_result(worker):
    failure = msgspec.json.encode(Failure("denied", "no"))

    @SEEDED
    @given(st.permutations(range(1, CALLS + 1)), st.sets(st.integers(1, CALLS)), st.integers(0, 9), cuts)
    def check(order, failing, pace, offsets):
        answers = [
            pack(Kind.FAILURE, number, START + pace * index, failure)
            if number in failing
            else pack(Kind.RESULT, number, START + pace * index, b"%d" % number)
            for index, number in enumerate([*order, *range(CALLS + 1, 2 * CALLS + 1)])
        ]
        one_by_one = converse(worker, answers)
        assert one_by_one[-1].kind == Kind.RETURNED
        assert converse(worker, split(b"".join(answers), offsets)) == one_by_one

    check()


def test_waking_a_worker_changes_nothing_in_its_next_run(worker):
    unwoken = worker.run(SCRIPT)
    worker.send(pack(Kind.WAKE), pack(Kind.WAKE))
    assert worker.run(SCRIPT) == unwoken
    assert len(unwoken.calls) == 2 * CALLS
