"""A store's files on a local or mounted disk."""

from __future__ import annotations

import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from ...redaction import redact
from ..errors import OutageError, StoreError
from .outages import may_pass, persist

Bytes = NDArray[np.uint8]

TEMPORARY = ".vidgraph-writing-"
DEBRIS_SECONDS = 3600  # after which what is still unfinished is taken for a killed writer's
BLOCK = 16 << 20  # the most that one transfer copies


def repeatable[Method: Callable[..., Any]](method: Method) -> Method:
    @wraps(method)
    def patient(folder: Folder, *arguments: Any, **options: Any) -> Any:
        return persist(folder.address, lambda: method(folder, *arguments, **options))

    return cast(Method, patient)


class Folder:
    """A local folder. Paths are relative to it, with forward slashes. It keeps no file open.

    What is absent raises FileNotFoundError when read; any other fault is a StoreError. During
    a run, all but `write` and `sync` wait out an outage: after those, write the file again.
    """

    requests = 1  # that are worth having in flight

    def __init__(self, address: str) -> None:
        self.address = address  # may hold a password: show `url`
        self.url = redact(address)

    def place(self, path: str) -> str:
        return f"{self.url}/{path}" if path else self.url

    def _explain(self, verb: str, path: str, error: Exception) -> StoreError:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return StoreError(
                f"cannot write to {self.url}: no space left, the disk or quota is full. What was "
                "committed is safe. Free some space and run again to continue."
            )
        cause = getattr(error, "strerror", None) or error
        kind = OutageError if may_pass(error) else StoreError
        return kind(f"cannot {verb} {self.place(path)}: {cause}")

    @contextmanager
    def _trying(self, verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except StoreError:
            raise
        except Exception as error:  # remote file systems raise classes of their own
            if verb != "write" and isinstance(error, FileNotFoundError):
                raise
            # A traceback would show the cause, and with it any password.
            raise self._explain(verb, path, error) from (
                error if self.url == self.address else None
            )

    @repeatable
    def read(self, path: str) -> bytes:
        with self._trying("read", path):
            return Path(self.place(path)).read_bytes()

    @repeatable
    def read_into(self, path: str, offset: int, out: Bytes) -> int:
        """Fill `out` from `offset` on. Returns the bytes read: fewer only at the file's end."""
        with self._trying("read", path):
            file = os.open(self.place(path), os.O_RDONLY)
            try:
                done = 0
                while done < len(out) and (
                    got := os.preadv(file, [out[done:].data], offset + done)
                ):
                    done += got
                return done
            finally:
                os.close(file)

    def read_range(self, path: str, offset: int, count: int) -> bytes:
        out = np.empty(count, np.uint8)
        return out[: self.read_into(path, offset, out)].tobytes()

    def confirm(self, path: str) -> None:
        """Raise FileNotFoundError if a file is gone."""
        self.read_range(path, 0, 1)

    @repeatable
    def names(self, path: str) -> list[str]:
        """The sorted entries of a folder; none if it is absent."""
        with suppress(FileNotFoundError), self._trying("list", path):
            return sorted(os.listdir(self.place(path)))  # noqa: PTH208
        return []

    @repeatable
    def sizes(self, path: str) -> dict[str, int]:
        """The size of every file below a folder, by its path from the store's root."""

        def unless_absent(error: OSError) -> None:
            if may_pass(error):
                raise self._explain("list", path, error) from error

        found = {}
        for parent, _, names in os.walk(self.place(path), onerror=unless_absent):
            for name in names:
                with suppress(FileNotFoundError), self._trying("list", path):
                    found[f"{parent[len(self.url) + 1 :]}/{name}"] = (
                        Path(parent, name).stat().st_size
                    )
        return found

    @repeatable
    def modified(self, path: str) -> float:
        with self._trying("read", path):
            return Path(self.place(path)).stat().st_mtime

    def _create(self, path: str) -> IO[bytes]:
        target = Path(self.place(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        return target.open("wb")

    def write(self, path: str, pieces: Iterable[bytes | Bytes]) -> None:
        """Write a file that no reader looks at yet. It is durable after `sync`."""
        with self._trying("write", path):
            file = self._create(path)
        try:
            for piece in pieces:  # may be reading another file, whose errors are its own
                view = np.frombuffer(piece, np.uint8).data
                with self._trying("write", path):
                    for start in range(0, len(view), BLOCK):
                        file.write(view[start : start + BLOCK])
        finally:
            with self._trying("write", path):
                file.close()

    def sync(self, paths: Sequence[str]) -> None:
        """Flush files, and the folders that lead to them, to the disk."""
        parents = {str(parent) for path in paths for parent in Path(path).parents}
        for path in [*paths, *parents]:
            self._flush(path)

    def _flush(self, path: str) -> None:
        with self._trying("write", path):
            file = os.open(self.place(path), os.O_RDONLY)
            try:
                os.fsync(file)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # not offered, as on some FUSE
                    raise
            finally:
                os.close(file)

    def publish(self, path: str, pieces: Iterable[bytes | Bytes]) -> None:
        """Write a file durably, so that readers see all of it or what was there before."""
        self._publish(path, list(pieces))

    @repeatable
    def _publish(self, path: str, pieces: Sequence[bytes | Bytes]) -> None:
        draft = str(Path(path).with_name(TEMPORARY + os.urandom(8).hex()))
        try:
            self.write(draft, pieces)
            self._flush(draft)
            with self._trying("write", path):
                Path(self.place(draft)).replace(self.place(path))
        except BaseException:
            with suppress(StoreError):
                self.remove(draft)
            raise
        for parent in Path(path).parents:
            self._flush(str(parent))

    @repeatable
    def move_tree(self, path: str, target: str, last: Sequence[str]) -> None:
        """Make a folder appear at `target`. Where that is not one step, the files `last` appear
        last and in order, and the original stays."""
        with self._trying("move", path):
            Path(self.place(path)).rename(self.place(target))
        self.sync([target])

    @repeatable
    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError), self._trying("remove", path):
            Path(self.place(path)).unlink()

    def remove_tree(self, path: str) -> None:
        # Others may be removing it too, and NFS keeps files that a reader has open.
        shutil.rmtree(self.place(path), ignore_errors=True)

    def abort_uploads(self, age: float = DEBRIS_SECONDS) -> int:
        """Drop and count the unfinished uploads of that age, whose pieces S3 would charge for."""
        return 0

    def map[T, R](
        self, function: Callable[[T], R], items: Sequence[T], threads: int = 1
    ) -> list[R]:
        """Apply a function that reads files: many at once, where each waits on the network."""
        if (threads := min(max(threads, self.requests), len(items))) < 2:
            return [function(item) for item in items]
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(threads)
        try:
            return list(pool.map(function, items))
        finally:  # after Ctrl-C, threads that wait out an outage end only once this has returned
            pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt | SystemExit))
