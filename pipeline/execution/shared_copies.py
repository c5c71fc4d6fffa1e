"""One local copy of a remote file for all of its segments, whichever decoders they go to."""

import tempfile
from collections import Counter
from threading import Lock
from typing import IO

from ...manifests.entry import Entry
from ...manifests.locations import is_url


def shares_a_copy(entry: Entry) -> bool:
    return (entry.start is not None or entry.end is not None) and is_url(entry.path)


class SharedCopies:
    """Unnamed files, which a decoder fills. The last is kept, as more segments may be coming."""

    def __init__(self) -> None:
        self._files: dict[str, IO[bytes]] = {}
        self._awaited: Counter[str] = Counter()
        self._last, self._lock = "", Lock()

    def expect(self, entry: Entry) -> None:
        if shares_a_copy(entry):
            with self._lock:
                self._awaited[entry.path] += 1
                self._last = entry.path

    def descriptor(self, entry: Entry) -> int | None:
        """Open until the entry is `done`."""
        if not shares_a_copy(entry):
            return None
        with self._lock:
            if entry.path not in self._files:
                self._files[entry.path] = tempfile.TemporaryFile()  # noqa: SIM115
            return self._files[entry.path].fileno()

    def done(self, entry: Entry) -> None:
        if shares_a_copy(entry):
            with self._lock:
                self._awaited -= Counter([entry.path])
                for url in self._files.keys() - self._awaited.keys() - {self._last}:
                    self._files.pop(url).close()

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()
