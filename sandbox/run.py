"""One script's conversation with its worker, which is trusted with nothing."""

import asyncio
import math
import os
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import msgspec

from sandbox.approvals.journal import MAX_RECORDED_BYTES, Pause, Recording, call_digest
from sandbox.broker import Broker, Held
from sandbox.outcome import Failure
from sandbox.pool.worker import Worker
from sandbox.worker import protocol
from sandbox.worker.protocol import Frame, Kind, ProtocolError, Returned, pack
from sandbox.worker.reply import MAX_IMAGE_CHARS, MAX_IMAGES
from tenants.rules import PolicySpec

Body = TypeVar("Body")

MAX_CONSOLE_CHARS = protocol.MAX_CONSOLE_CHARS + 200  # with the worker's notice of what it dropped
MAX_HINT_CHARS = 1000
SHORT_WAIT_S = 1  # a script whose calls are all held may wait this long for timers. Later ones wait out the pause.

Ending = Returned | Failure | Pause


class ScriptRun:
    def __init__(
        self,
        worker: Worker,
        broker: Broker,
        policy: PolicySpec,
        console: list[str],
        on_call: Callable[[str], None] | None,
    ) -> None:
        self._worker = worker
        self._broker = broker
        self._policy = policy
        self._on_call = on_call
        self._loop = asyncio.get_running_loop()
        self._ending: asyncio.Future[Ending] = self._loop.create_future()
        self._calls = 0
        self._open_calls: dict[int, int] = {}  # the size of each one's arguments
        self._open_argument_bytes = 0
        # What waits in the server on a script's behalf is bounded like what the script holds itself.
        self._memory_limit_bytes = max(policy.memory_limit_mb << 20, protocol.MAX_PAYLOAD_BYTES)
        self._held: set[int] = set()
        self._pause_at: float | None = None
        self._recording = Recording() if policy.may_hold_calls else None
        self._deadline: asyncio.TimerHandle | None = None
        self._failures: dict[int, Failure] = {}
        self._frames_sent = self._frames_reported = 0
        self._console = console
        self._console_room = MAX_CONSOLE_CHARS
        self._reply_chars = 0
        self._timer: asyncio.Task[None] | None = None

    async def run(self, script: str, reply_chars: int) -> Ending:
        self._reply_chars = reply_chars
        self._worker.listener = self
        self._send(Kind.RUN, 0, msgspec.json.encode(protocol.Run(script, os.urandom(16).hex(), reply_chars)))
        return await self._wait(self._policy.timeout_ms / 1000)

    async def _wait(self, seconds: float) -> Ending:
        self._start_clock(seconds)
        try:
            return await self._ending
        finally:
            assert self._deadline
            self._deadline.cancel()
            self._cancel_timer()
            if self._worker.listener is self:  # cancelled in the middle
                self._worker.kill()

    def _start_clock(self, seconds: float) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._ends_at = time.monotonic() + seconds
        self._deadline = self._loop.call_later(seconds, self._time_out)

    @property
    def kept_bytes(self) -> int:
        recording = self._recording
        return self._open_argument_bytes + (recording.size if recording and recording.is_whole else 0)

    def frame_received(self, frame: Frame) -> None:
        match frame.kind:
            case Kind.CALL | Kind.BAD_CALL:
                self._call(frame)
            case Kind.IDLE:
                self._idle(frame)
            case Kind.LOG:
                self._log(frame.body.decode(errors="replace"))
            case Kind.RETURNED:
                self._returned(_decode(frame.body, Returned))
            case Kind.FAILED:
                self._failed(_decode(frame.body, protocol.Failed))

    def worker_lost(self, reason: str) -> None:
        self._end(Failure("sandbox_crashed", f"The sandbox was lost: {reason}. Retry, minding the writes that ran."))

    def worker_evicted(self) -> None:
        message = "The server ran short of memory, and this tenant's scripts held the most. Retry with less at once."
        self._end(Failure("memory_limit", message))

    def _call(self, frame: Frame) -> None:
        self._calls += 1
        if frame.number != self._calls:
            raise ProtocolError("a call out of sequence")
        bad = _decode(frame.body, protocol.BadCall) if frame.kind == Kind.BAD_CALL else None
        name_json, _, arguments = frame.body.partition(b"\n")
        name = bad.tool if bad else _decode(name_json, str)
        if self._calls > (limit := self._policy.max_tool_calls):
            message = (
                f"A script may make {limit} tool calls. Ask for more in each call, or split the work across scripts."
            )
            self._end(self._broker.refuse(name, "call_limit", message))
            return
        if self._recording:
            self._recording.calls.append(call_digest(frame.body))
        answer = partial(self._answer, frame.number, name)
        self._open_calls[frame.number] = len(arguments)
        self._open_argument_bytes += len(arguments)
        if bad:
            answer(self._broker.refuse(name, bad.code, bad.message[: protocol.MAX_MESSAGE_CHARS]))
        elif self._open_argument_bytes > self._memory_limit_bytes:
            self._end(self._broker.refuse(name, "memory_limit", self._too_much_waiting))
        else:
            self._broker.submit(name, arguments, answer)

    def _answer(self, number: int, name: str, outcome: bytes | Failure | Held) -> None:
        if self._ending.done():
            return
        if isinstance(outcome, Held):
            self._held.add(number)
            self._pause_if_stuck()
            return
        self._open_argument_bytes -= self._open_calls.pop(number)
        if isinstance(outcome, Failure):
            self._failures[number] = outcome
            self._send(Kind.FAILURE, number, msgspec.json.encode(outcome))
        elif self._worker.unsent_bytes > self._memory_limit_bytes:
            self._end(Failure("memory_limit", self._too_much_waiting))
        else:
            self._send(Kind.RESULT, number, outcome)
        if self._on_call:
            self._on_call(name)

    def _release(self, number: int, refusal: str | None) -> None:
        self._held.discard(number)
        self._broker.release(number, refusal, partial(self._answer, number, self._broker.held[number].row.tool))

    def _pause_if_stuck(self) -> None:
        if not self._held or len(self._held) < len(self._open_calls) or self._frames_reported < self._frames_sent:
            return
        left_s = self._ends_at - time.monotonic()
        self._pause_at = self._pause_at or time.time() + min(SHORT_WAIT_S, left_s / 2) * 0.95
        if self._timer and self._timer_due < self._pause_at:
            return
        recording = self._recording
        if recording and recording.is_whole:
            recording.failures, recording.reply_chars = self._failures, self._reply_chars
            recording.used_s = self._policy.timeout_ms / 1000 - left_s
            self._end(Pause(recording))
            return
        why = f"has received over {MAX_RECORDED_BYTES >> 20} MiB" if recording else "began under another policy"
        for number in sorted(self._held):
            self._release(number, f"This call needs an approval, and a script that {why} cannot pause. Make it anew.")

    @property
    def _too_much_waiting(self) -> str:
        return f"The calls under way hold over {self._memory_limit_bytes >> 20} MB. Make fewer large calls at once."

    def _idle(self, frame: Frame) -> None:
        if not self._frames_reported < frame.number <= self._frames_sent or not math.isfinite(frame.clock):
            raise ProtocolError("a false report of its state")
        self._frames_reported = frame.number
        if frame.number < self._frames_sent:
            return  # it has more to read, and will report again
        self._cancel_timer()
        if frame.clock:
            delay = min(frame.clock / 1000 - time.time(), self._policy.timeout_ms / 1000 + 1)
            self._timer, self._timer_due = asyncio.create_task(self._tick(delay, frame.clock)), frame.clock / 1000
        self._pause_if_stuck()

    async def _tick(self, delay: float, due: float) -> None:
        await asyncio.sleep(delay)
        await self._broker.take_turn()  # a short interval costs the server as much as a flood of calls
        self._timer = None
        self._send(Kind.TICK, 0, b"", not_before=due)  # the loop's timers can fire a little early

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _log(self, entry: str) -> None:
        if self._console_room <= 0:
            raise ProtocolError("more console output than is allowed")
        self._console.append(entry[: self._console_room])
        self._console_room -= len(entry) + 1

    def _returned(self, returned: Returned) -> None:
        if self._open_calls or len(returned.text) > self._reply_chars or sum(map(len, returned.hints)) > MAX_HINT_CHARS:
            raise ProtocolError("a result too early or too long")
        if len(returned.images) > MAX_IMAGES or sum(len(image.data) for image in returned.images) > MAX_IMAGE_CHARS:
            raise ProtocolError("too many images")
        if returned.is_json:
            _decode(returned.text.encode().replace(rb"\ud", rb"\u0"), msgspec.Raw)  # msgspec refuses a lone surrogate
        self._end(returned, reuse_worker=returned.reusable)

    def _failed(self, failed: protocol.Failed) -> None:
        cause = self._failures.get(failed.call or 0) or Failure(
            failed.code, failed.message[: protocol.MAX_MESSAGE_CHARS]
        )
        line = failed.line if failed.line and 0 < failed.line < 2**31 else None
        self._end(Failure(cause.code, cause.message, line), reuse_worker=failed.reusable and not self._open_calls)

    def _time_out(self) -> None:
        advice = "Make independent calls together with Promise.all, look for an endless loop, or split the work."
        if self._open_calls:
            state = f"still waiting for {len(self._open_calls)} tool call(s)"
        elif self._timer and self._frames_reported == self._frames_sent:
            state, advice = "waiting on a timer", "Wait less, and clear any interval that you start."
        else:
            state = "still running"
        self._end(Failure("timeout", f"The script was {state} at its limit of {self._policy.timeout_ms} ms. {advice}"))

    def _send(self, kind: Kind, number: int, body: bytes, not_before: float = 0) -> None:
        if not self._ending.done():
            self._frames_sent += 1
            self._worker.send(frame := pack(kind, number, max(time.time() * 1000, not_before), body))
            if kind == Kind.RESULT and not self._open_calls:
                self._worker.stay_awake()
            if self._recording:
                self._recording.add(frame)

    def _end(self, ending: Ending, *, reuse_worker: bool = False) -> None:
        self._worker.listener = None
        if not reuse_worker:
            self._worker.kill()
        if not self._ending.done():
            self._ending.set_result(ending)
            self._broker.close()  # at once: a queued write must not slip out after the end


def _decode(body: bytes, shape: type[Body]) -> Body:
    try:
        return msgspec.json.decode(body, type=shape)
    except (ValueError, RecursionError):
        raise ProtocolError("a malformed message") from None
