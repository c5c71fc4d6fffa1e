"""Showing that a run is alive, on standard error: bars on a terminal, and plain lines in a log."""

import logging
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import monotonic

from tqdm import tqdm

from ..pipeline.execution.job import Report
from ..redaction import redact
from ..store.maintenance.summary import printable
from .outcome import format_seconds

log = logging.getLogger(__name__)

FIRST_LINE_SECONDS, LINE_SECONDS = 10, 30
SHOWN_FAILURES = 5  # as they happen; the store has them all


def say(*lines: str) -> None:
    for line in lines:
        tqdm.write(printable(redact(line)), file=sys.stderr)
    sys.stderr.flush()


@contextmanager
def ticking(doing: str, line_seconds: float = FIRST_LINE_SECONDS) -> Iterator[None]:
    """Count the seconds of a step whose end cannot be foreseen."""
    done, began = Event(), monotonic()
    # With `disable=None` there is a bar only if standard error is a terminal.
    bar = tqdm(bar_format=f"{doing}... {{elapsed}}", leave=False, delay=0.5, disable=None)

    def tick() -> None:
        pause = line_seconds if bar.disable else 0.5
        while not done.wait(pause):
            if bar.disable:
                say(f"{doing}: {format_seconds(monotonic() - began)} so far")
                pause = min(2 * pause, 10 * LINE_SECONDS)
            bar.update(0)

    thread = Thread(target=tick, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        bar.close()


class Progress:
    def __init__(self, total: int, verbose: bool = False) -> None:
        self.failures: dict[str, str] = {}
        self.spent: dict[str, float] = defaultdict(float)  # seconds
        self.devices: list[str] = []
        self._verbose, self._total, self._seen = verbose, total, set[str]()
        self._begun: dict[str, tuple[float, float]] = {}  # id: since when, and the share done
        self._started = monotonic()
        self._next_line = self._started + FIRST_LINE_SECONDS
        self._bar = tqdm(
            total=total,
            bar_format="{percentage:3.0f}%|{bar:20}| {desc}",
            miniters=0,
            leave=False,
            disable=None,
        )

    def update(self, report: Report) -> None:
        """A video may come twice, if its first worker died before committing it."""
        now = monotonic()
        for name, seconds in report.seconds.items():
            self.spent[name] += seconds
        if report.device and report.device not in self.devices:
            self.devices.append(report.device)
        self._seen.update(report.finished)
        for id, share in report.progress.items():
            if id not in self._seen:
                since, before = self._begun.get(id, (now, 0))
                self._begun[id] = since, max(share, before)
        for id, cause in report.finished.items():
            self._begun.pop(id, None)
            if cause is None:
                self.failures.pop(id, None)
                continue
            self.failures[id] = cause
            if self._verbose or len(self.failures) <= SHOWN_FAILURES:
                with tqdm.external_write_mode(file=sys.stderr):
                    log.warning("%s failed: %s", printable(id), printable(cause))
                    if self._verbose and id in report.tracebacks:
                        log.warning("%s", report.tracebacks[id])
        done = min(self._total, len(self._seen) + sum(share for _, share in self._begun.values()))
        if not self._bar.disable:
            self._bar.set_description_str(self._status(done, now), refresh=False)
            self._bar.update(done - self._bar.n)
        elif now >= self._next_line:
            self._next_line = now + LINE_SECONDS
            say(self._status(done, now))

    def close(self) -> None:
        self._bar.close()

    def _status(self, done: float, now: float) -> str:
        parts = [f"{len(self._seen):,}/{self._total:,} videos"]
        parts += [f"{len(self.failures):,} failed"] * bool(self.failures)
        if done:
            left = (now - self._started) * (self._total - done) / done
            parts.append(f"{format_seconds(left)} left")
        if self._begun:
            id, (since, share) = next(iter(self._begun.items()))
            parts += [f"{share:.0%} of {printable(id)}"] * (now - since > 2)
        return ", ".join(parts)
