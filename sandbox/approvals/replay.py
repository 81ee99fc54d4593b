"""A run that first brings its worker to where a paused one stood. Until then, no call goes anywhere."""

from collections.abc import Mapping

from sandbox.approvals.journal import Recording, call_digest
from sandbox.outcome import Failure
from sandbox.run import Ending, ScriptRun
from sandbox.worker.protocol import Frame, Kind

DIVERGED = Failure(
    "script_error",
    "The script could not be resumed: when replayed, it did not repeat what it had done. No held call was sent. "
    "Write a new script for what is left, minding the writes that ran.",
)


class ResumedRun(ScriptRun):
    _is_replaying = True

    async def resume(self, recording: Recording, refusals: Mapping[int, str | None]) -> Ending:
        """`refusals` has, for each held call, None if it is approved."""
        self._refusals = refusals
        self._recording, self._failures, self._reply_chars = recording, recording.failures, recording.reply_chars
        self._frames_sent = len(recording.frames)
        self._worker.listener = self
        for frame in recording.frames:
            self._worker.send(frame)
        return await self._wait(max(self._policy.timeout_ms / 1000, 2 * recording.used_s))

    def frame_received(self, frame: Frame) -> None:
        assert self._recording
        if not self._is_replaying:
            super().frame_received(frame)
        elif frame.kind in (Kind.CALL, Kind.BAD_CALL):
            self._calls += 1
            if self._recording.calls[self._calls - 1 : self._calls] != [call_digest(frame.body)]:
                self._end(DIVERGED)
        elif frame.kind == Kind.IDLE and frame.number == self._frames_sent:
            self._go_on() if self._calls == len(self._recording.calls) else self._end(DIVERGED)
        elif frame.kind in (Kind.RETURNED, Kind.FAILED):
            self._end(DIVERGED)

    def _go_on(self) -> None:
        assert self._recording
        self._is_replaying = False
        self._frames_reported = self._frames_sent
        self._start_clock(self._policy.timeout_ms / 1000 - self._recording.used_s)
        self._send(Kind.RESUME, 0, b"")
        self._open_calls = dict.fromkeys(self._refusals, 0)
        for number in sorted(self._refusals):
            self._release(number, self._refusals[number])
