"""Putting off SIGTERM, SIGHUP and Ctrl-C until finished work is committed."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..store.errors import OutageError

log = logging.getLogger(__name__)


def handled(*numbers: int) -> list[int]:
    """Those of the signals that this thread may handle, and that are not ignored as under nohup."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    return [
        n for n in numbers if in_main_thread and signal.getsignal(n) not in (signal.SIG_IGN, None)
    ]


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield the list of signals received. After the block, the first has its usual effect."""
    received: list[int] = []
    numbers = handled(signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        received.append(number)

    before = {number: signal.signal(number, note) for number in numbers}
    news = "What was finished is committed"
    try:
        yield received
    except OutageError as error:
        if not received:
            raise
        news = f"The latest results are lost ({error})"
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        log.warning("Stopped. %s; the same command does the rest.", news)
        signal.raise_signal(received[0])
