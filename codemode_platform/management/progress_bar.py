from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from tenants import progress

QUIET_FOR_S = 0.3  # a step that is done by then shows nothing


@contextmanager
def progress_bars() -> Iterator[None]:
    """Shows each reported step as a bar on stderr, if that is a terminal."""
    bars: dict[str, Any] = {}

    def show(step: str, done: int, total: int) -> None:
        if step not in bars:
            bars[step] = tqdm(desc=step, total=total, unit="", delay=QUIET_FOR_S, disable=None, leave=False)
        bars[step].update(done - bars[step].n)
        if done >= total:
            bars.pop(step).close()

    try:
        with progress.reported_to(show):
            yield
    finally:
        for bar in bars.values():
            bar.close()
