"""Counting finished videos, as a bar on a terminal and as plain lines in a log."""

import logging
import sys
import time

from tqdm import tqdm

from ..pipeline.execution.worker import Report

log = logging.getLogger(__name__)

LINE_SECONDS = 30
COUNTS = "{n_fmt}/{total_fmt} videos, {rate_noinv_fmt}, {remaining} left{postfix}"


class Progress:
    def __init__(self, total: int, verbose: bool = False) -> None:
        self._verbose = verbose
        self.failures: dict[str, str] = {}
        self._total, self._seen = total, set[str]()
        self._started = self._last_line = time.monotonic()
        self._bar = tqdm(
            total=total,
            unit=" videos",
            bar_format="{percentage:3.0f}%|{bar}| " + COUNTS,
            postfix="0 failed",
            smoothing=0,
            disable=None,  # unless standard error is a terminal
        )

    @property
    def finished(self) -> int:
        return len(self._seen)

    def update(self, report: Report) -> None:
        """A video may come twice, if its first worker died before committing it."""
        before = self.finished
        self._seen.update(report.finished)
        for video_id, cause in report.finished.items():
            if cause is None:
                self.failures.pop(video_id, None)
            else:
                self.failures[video_id] = cause
                with tqdm.external_write_mode(file=sys.stderr):
                    log.warning("%s failed: %s", video_id, cause)
                    if self._verbose and video_id in report.tracebacks:
                        log.warning("%s", report.tracebacks[video_id])
        self._bar.set_postfix_str(f"{len(self.failures)} failed", refresh=False)
        self._bar.update(self.finished - before)
        if time.monotonic() - self._last_line >= LINE_SECONDS:
            self._line()

    def close(self) -> None:
        self._line()
        self._bar.close()

    def _line(self) -> None:
        self._last_line = time.monotonic()
        if self._bar.disable:
            line = tqdm.format_meter(
                self.finished,
                self._total,
                self._last_line - self._started,
                unit=" videos",
                bar_format=COUNTS,
                postfix=f"{len(self.failures)} failed",
            )
            print(line, file=sys.stderr, flush=True)
