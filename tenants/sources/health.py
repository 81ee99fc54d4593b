"""Whether a source is up, as its latest calls show."""

import time
from collections.abc import Callable

from tenants.sources.base import CallError

SLOW_FAILURE_S = 2
PROBE_EVERY_S = 5
REPORT_AGAIN_S = 1


class Health:
    """A source that refuses at once is simply tried again. One that keeps callers waiting is tried now and then."""

    def __init__(self, on_change: Callable[[str], None]) -> None:
        self.problem = ""
        self._on_change = on_change
        self._has_reported = False
        self._reported_at = self._closed_until = 0.0

    def admit(self) -> None:
        """Raises CallError, unless it is time to try the source."""
        if self._closed_until:
            if time.monotonic() < self._closed_until:
                raise CallError("upstream_unavailable", f"{self.problem} It is tried again in a few seconds.")
            self._closed_until = time.monotonic() + PROBE_EVERY_S  # this call is the probe

    def note_answer(self) -> None:
        self._closed_until = 0
        if self.problem or not self._has_reported:
            self._report("")

    def note_failure(self, error: CallError, took_s: float) -> None:
        # A connection that broke after a long call says nothing of how long a new one takes.
        is_slow = took_s > SLOW_FAILURE_S and not error.in_doubt
        self._closed_until = time.monotonic() + PROBE_EVERY_S if is_slow else 0
        # The cause may have changed, or a sync in any process may have cleared the stored problem.
        if not self.problem or time.monotonic() - self._reported_at > REPORT_AGAIN_S:
            self._report(error.message)

    def _report(self, problem: str) -> None:
        self.problem, self._has_reported, self._reported_at = problem, True, time.monotonic()
        self._on_change(problem)
