"""Waiting for storage that is out of reach for a while.

Only a run waits, and only once it has read the store: a wrong address, bucket or key fails at once,
and so does a reader.
"""

import errno
import logging
import random
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..errors import OutageError

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 900
LONGEST_PAUSE = 15
REOPENINGS = 3

# What NFS, Lustre and FUSE mounts give while a server is away, and sockets while a network is.
_ERRNOS = {
    *(errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ENOTCONN, errno.ESHUTDOWN),
    *(errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH),
}
_STATUSES = (408, 429, 500, 502, 503, 504)
# By name, as each of fsspec's back ends brings a client with classes of its own.
_UNANSWERED = re.compile("Connect|Timeout|HTTPClient|Payload|Incomplete|ResponseParser|Retrieval")

_runs: dict[object, tuple[str, Sequence[object]]] = {}  # a store, and when to stop waiting for it
_warned = -float("inf")


def may_pass(error: BaseException) -> bool:
    """Whether a file system's error is of the kind that goes away by itself."""
    if isinstance(answer := getattr(error.__cause__ or error, "response", None), dict):  # S3's own
        status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return status in _STATUSES or isinstance(error, TimeoutError)
    return (
        getattr(error, "errno", None) in _ERRNOS
        or getattr(error, "code", getattr(error, "status_code", None)) in _STATUSES
        or any(_UNANSWERED.search(kind.__name__) for kind in type(error).__mro__)
    )


@contextmanager
def riding_out(address: str, stop: Sequence[object] = ()) -> Iterator[None]:
    """Let every thread wait out this store's outages, until `stop` is no longer empty."""
    _runs[run := object()] = address, stop
    try:
        yield
    finally:
        _runs.pop(run, None)


def persist[T](address: str, action: Callable[[], T]) -> T:
    """Call `action`, which must be safe to repeat, until it raises no OutageError."""
    failures, began = 0, 0.0
    while True:
        try:
            return action()
        except OutageError as error:
            outage = error
        failures, began = failures + 1, began or time.monotonic()
        # NFS says so of an open file that another machine removes. Opened again, it is absent.
        if getattr(outage.__cause__, "errno", None) == errno.ESTALE and failures <= REOPENINGS:
            continue
        if time.monotonic() - began > PATIENCE_SECONDS:
            for run in _stops(address):
                _runs.pop(run, None)  # or each step of cleaning up would wait as long again
            raise OutageError(
                f"{outage} (for {PATIENCE_SECONDS // 60} minutes). What was committed is safe."
            ) from outage.__cause__
        if not _is_patient(address):
            raise outage
        _warn(outage)
        pause = min(0.1 * 2 ** min(failures, 10), LONGEST_PAUSE)
        until = time.monotonic() + pause * random.SystemRandom().uniform(0.5, 1)
        while time.monotonic() < until and _is_patient(address):
            time.sleep(0.1)


def _stops(address: str) -> dict[object, Sequence[object]]:
    return {run: stop for run, (store, stop) in _runs.copy().items() if store == address}


def _is_patient(address: str) -> bool:
    stops = _stops(address).values()
    is_exiting = isinstance(sys.exception(), KeyboardInterrupt | SystemExit)
    return bool(stops) and not any(stops) and not is_exiting


def _warn(error: OutageError) -> None:
    global _warned
    if time.monotonic() - _warned > 60:
        _warned = time.monotonic()
        log.warning("Waiting up to %d minutes for the store: %s", PATIENCE_SECONDS // 60, error)
