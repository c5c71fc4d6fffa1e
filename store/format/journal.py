"""The journal: each commit is one file that holds its parts, so it appears whole or not at all.

Commits are folded into ordinary parts later, many at a time. Until then readers find them here.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

from ..errors import DamageError
from .encoding import METADATA, canonical, checksum, hex64
from .files import Bytes, Folder
from .parts import Draft, Part

JOURNAL = "_journal"
COMMIT_NAME = re.compile(r"([0-9]{19})-([0-9a-f]{16})-[0-9a-f]{8}")  # time, job, random
FRONT = 1 << 17  # bytes read at once from the start, where the small files are


def write_commit(
    folder: Folder, time: int, job: str | None, drafts: Iterable[tuple[str, str, Draft]]
) -> tuple[str, int]:
    """Commit drafts, each with its stage and lineage. Returns the file's path and size.

    A commit of no `job` is named by its content, so that many processes write one and the same.
    """
    parts, files = [], []
    for number, (stage, lineage, draft) in enumerate(drafts):
        parts.append(f"{stage}/{lineage}-{time:019d}-{number:012x}")
        files += [(path, list(pieces)) for path, pieces in draft.encoded(parts[-1])]
    files.sort(key=lambda file: sum(map(len, file[1])))
    sizes = [[path, sum(map(len, pieces))] for path, pieces in files]
    header = canonical({"parts": parts, "files": sizes}).encode()
    # The markers hold checksums of everything else.
    markers = repr([pieces for path, pieces in files if path.rpartition("/")[0] in parts])
    name = f"{JOURNAL}/{time:019d}-{job or hex64(markers)}-{hex64(markers)[:8]}"
    seal = len(header).to_bytes(4, "little") + checksum(header).to_bytes(4, "little")
    folder.publish(name, [seal + header, *(piece for _, pieces in files for piece in pieces)])
    return name, sum(sum(map(len, pieces)) for _, pieces in files)


class Commit(Folder):
    """One file of the journal, read as the folder that its parts would lie in."""

    def __init__(self, store: Folder, file: str, keep: int = 0) -> None:
        """The first `keep` bytes are held in memory, for a caller that will read every array."""
        super().__init__(store.place(file))
        self.store, self.file = store, file
        self._front = store.read_range(file, 0, max(FRONT, keep))
        length, expected = (int.from_bytes(self._front[i : i + 4], "little") for i in (0, 4))
        header = self._bytes(8, min(length, 1 << 26))
        if not header or checksum(header) != expected:
            raise DamageError(self.url, "is cut or altered")
        listed, offset = json.loads(header), 8 + length
        self._files: dict[str, tuple[int, int]] = {}
        for path, size in listed["files"]:
            self._files[path], offset = (offset, size), offset + size
        self.parts = [Part(self, path) for path in listed["parts"]]
        # Keep what opening a store reads, and none of the arrays beyond that.
        ends = (sum(at) for path, at in self._files.items() if METADATA in path or "/_" in path)
        self._front = self._front[: max(keep, *ends)]

    def _bytes(self, offset: int, count: int) -> bytes:
        if offset + count <= len(self._front):
            return self._front[offset : offset + count]
        return self.store.read_range(self.file, offset, count)

    def place(self, path: str) -> str:
        return f"{self.url} ({path})"

    def read(self, path: str) -> bytes:
        return self._bytes(*self._files[path])

    def read_into(self, path: str, offset: int, out: Bytes) -> int:
        start, size = self._files[path]
        out = out[: max(0, size - offset)]
        if start + size > len(self._front):
            return self.store.read_into(self.file, start + offset, out)
        out.data[:] = self._bytes(start + offset, len(out))
        return len(out)

    def confirm(self, path: str) -> None:
        self.store.confirm(self.file)


def commit_files(folder: Folder) -> list[str]:
    return [f"{JOURNAL}/{name}" for name in folder.names(JOURNAL) if COMMIT_NAME.fullmatch(name)]


def read_commits(
    folder: Folder, files: list[str], keep: int = 0
) -> tuple[list[Commit], dict[str, DamageError]]:
    """Those that are sound, and the damaged ones by path. Any that are gone have been folded."""

    def load(file: str) -> Commit | DamageError | None:
        try:
            return Commit(folder, file, keep)
        except FileNotFoundError:
            return None
        except DamageError as error:
            return error

    found = dict(zip(files, folder.map(load, files), strict=True))
    damaged = {file: item for file, item in found.items() if isinstance(item, DamageError)}
    return [item for item in found.values() if isinstance(item, Commit)], damaged


def file_of(part: Part) -> str:
    """The path in the store that holds a part: its own folder, or a file of the journal."""
    return part.folder.file if isinstance(part.folder, Commit) else part.path
