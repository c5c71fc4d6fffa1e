"""Processes that compute the built-in derived stages for a worker with a GPU.

Tracks and graphs take a core longer than the networks take the card. In a thread they would also
keep the interpreter from the one that feeds it.
"""

import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from typing import Any

from ..errors import VideoError
from ..runtime import Runtime
from ..stage import DerivedStage, Results

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class DerivingProcess:
    """It starts with its first video, and again after it has been lost. One thread may use it."""

    def __init__(self) -> None:
        self._child: Any = None

    def compute(self, stage: DerivedStage, video: Mapping[str, Any]) -> Results:
        if self._child is None:
            command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._child = subprocess.Popen(command, env=os.environ | ONE_THREAD, **pipes)
            self._known: set[str] = set()
        sent = None
        if stage.name not in self._known:
            sent = copy(stage)
            sent.runtime = Runtime(stage.runtime.vocabulary)
        arrays = {name: video[name] for name in (*stage.needs, *stage.wants) if name in video}
        try:
            pickle.dump((stage.name, sent, arrays), self._child.stdin)
            self._child.stdin.flush()
            self._known.add(stage.name)
            results = pickle.load(self._child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise VideoError(f"its process was lost (exit status {self.close()})") from None
        if isinstance(results, Exception):
            raise results
        return results

    def close(self) -> int | None:
        if (child := self._child) is None:
            return None
        self._child = None
        child.kill()
        for stream in (child.stdin, child.stdout):
            with suppress(OSError):
                stream.close()
        return child.wait()


def serve() -> None:
    """Answer until the worker closes the pipe, or dies. A stage comes already set up."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the worker decides when to stop
    outgoing, sys.stdout = sys.stdout.buffer, sys.stderr
    stages: dict[str, DerivedStage] = {}
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        while True:
            name, stage, arrays = pickle.load(sys.stdin.buffer)
            try:
                results: object = stages.setdefault(name, stage).compute(arrays)
            except Exception as error:
                error.add_note(traceback.format_exc())
                results = error
            pickle.dump(results, outgoing)
            outgoing.flush()
    os._exit(0)
