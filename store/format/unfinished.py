"""Results for videos that are still being worked on, so that a kill does not lose a long one.

They only save time. No reader sees them, they say nothing of what is done, and a piece that is
missing or damaged is computed again.
"""

import io
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import StoreError
from .encoding import METADATA, checksum, ensure_group, hex64
from .files import Folder, Url, folder_at

log = logging.getLogger(__name__)

UNFINISHED = "_unfinished"
RELIST_SECONDS = 5  # a dead worker's videos go to workers that started before it wrote
ABANDONED_SECONDS = 30 * 86400


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype("T") if array.dtype.kind == "U" else array


class Unfinished:
    """Pieces of named arrays for each video. A `key` names all that they were computed from."""

    def __init__(self, url: Url | Folder) -> None:
        self._folder = folder_at(url)
        self._videos: set[str] = set()
        self._listed = -np.inf

    def __contains__(self, id: str) -> bool:
        if time.monotonic() - self._listed > RELIST_SECONDS:
            self._videos, self._listed = set(self._folder.names(UNFINISHED)), time.monotonic()
        return bool(self._videos) and hex64(id) in self._videos

    def save(self, id: str, key: str, arrays: dict[str, NDArray[Any]]) -> None:
        file = io.BytesIO()
        # Text of any length could be saved only as a pickle.
        plain = {
            k: np.array(a.tolist(), str) if a.dtype.kind == "T" else a for k, a in arrays.items()
        }
        np.savez(file, *plain.values(), names=list(plain))
        piece = file.getvalue()
        name = f"{UNFINISHED}/{hex64(id)}/{hex64(key)}-{time.time_ns()}-{checksum(piece)}"
        try:
            ensure_group(self._folder, UNFINISHED)
            self._videos.add(hex64(id))
            self._folder.publish(name, [piece])
        except StoreError as error:  # another writer may have just finished the video
            log.warning("progress on %s was not saved: %s", id, error)

    def load(self, id: str, key: str) -> Iterator[dict[str, NDArray[Any]]]:
        """The sound pieces, oldest first."""
        path = f"{UNFINISHED}/{hex64(id)}"
        for name in self._folder.names(path):
            if name.startswith(hex64(key)):
                with suppress(FileNotFoundError):
                    piece = self._folder.read(f"{path}/{name}")
                    if name.endswith(f"-{checksum(piece)}"):
                        saved = np.load(io.BytesIO(piece))
                        yield {
                            k: _widened(saved[f"arr_{i}"])
                            for i, k in enumerate(saved["names"].tolist())
                        }

    def drop(self, ids: Iterable[str]) -> None:
        for id in filter(self.__contains__, ids):
            self._folder.remove_tree(f"{UNFINISHED}/{hex64(id)}")

    def drop_abandoned(self) -> int:
        """Remove the pieces of videos that no run has come back to. Returns how many videos."""
        folder, count = self._folder, 0
        for name in set(folder.names(UNFINISHED)) - {METADATA}:
            with suppress(FileNotFoundError):
                files = folder.sizes(path := f"{UNFINISHED}/{name}")
                if all(time.time() - folder.modified(file) > ABANDONED_SECONDS for file in files):
                    folder.remove_tree(path)
                    count += 1
        return count
