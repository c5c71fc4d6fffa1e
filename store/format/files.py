"""The few file operations that a store needs, on a local disk or behind an fsspec URL."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...redaction import redact
from ..errors import StoreError

Url = str | os.PathLike[str]
Bytes = NDArray[np.uint8]
T = TypeVar("T")
R = TypeVar("R")

TEMPORARY = ".vidgraph-writing-"
BLOCK = 16 << 20  # the most that one transfer copies


class Folder:
    """A local folder. Paths are relative to it, with forward slashes. It keeps no file open.

    What is absent raises FileNotFoundError when read; any other fault is a StoreError.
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
        return StoreError(f"cannot {verb} {self.place(path)}: {cause}")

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

    def read(self, path: str) -> bytes:
        with self._trying("read", path):
            return Path(self.place(path)).read_bytes()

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

    def names(self, path: str) -> list[str]:
        """The sorted entries of a folder; none if it is absent."""
        with suppress(FileNotFoundError), self._trying("list", path):
            return sorted(os.listdir(self.place(path)))  # noqa: PTH208
        return []

    def sizes(self, path: str) -> dict[str, int]:
        """The size of every file below a folder, by its path from the store's root."""
        found = {}
        for parent, _, names in os.walk(self.place(path)):
            for name in names:
                with suppress(FileNotFoundError), self._trying("list", path):
                    found[f"{parent[len(self.url) + 1 :]}/{name}"] = (
                        Path(parent, name).stat().st_size
                    )
        return found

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

    def move_tree(self, path: str, target: str, last: Sequence[str]) -> None:
        """Make a folder appear at `target`. Where that is not one step, the files `last` appear
        last and in order, and the original stays."""
        with self._trying("move", path):
            Path(self.place(path)).rename(self.place(target))
        self.sync([target])

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError), self._trying("remove", path):
            Path(self.place(path)).unlink()

    def remove_tree(self, path: str) -> None:
        # Others may be removing it too, and NFS keeps files that a reader has open.
        shutil.rmtree(self.place(path), ignore_errors=True)

    def map(self, function: Callable[[T], R], items: Sequence[T], threads: int = 1) -> list[R]:
        """Apply a function that reads files: many at once, where each waits on the network."""
        if (threads := min(max(threads, self.requests), len(items))) < 2:
            return [function(item) for item in items]
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(function, items))


class RemoteFolder(Folder):
    """A prefix of an fsspec file system. An object appears whole, and durable, once closed."""

    requests = 16

    def _locate(self, path: str) -> tuple[Any, str]:
        from fsspec.core import url_to_fs

        # fsspec keeps one connection a process, so this is safe after a fork and pickles.
        # A cached listing would hide other writers' commits.
        system, root = url_to_fs(self.address, use_listings_cache=False)
        return system, f"{root}/{path}" if path else root

    def read(self, path: str) -> bytes:
        with self._trying("read", path):
            system, full = self._locate(path)
            return bytes(system.cat_file(full))

    def read_into(self, path: str, offset: int, out: Bytes) -> int:
        with self._trying("read", path):
            system, full = self._locate(path)
            done = 0
            while done < len(out):
                start, wanted = offset + done, min(BLOCK, len(out) - done)
                try:
                    data = system.cat_file(full, start=start, end=start + wanted)
                except OSError:
                    if system.size(full) > start:  # S3 refuses a range that starts past the end
                        raise
                    break
                out[done : done + len(data)] = np.frombuffer(data, np.uint8)
                done += len(data)
                if len(data) < wanted:
                    break
            return done

    def names(self, path: str) -> list[str]:
        with suppress(FileNotFoundError), self._trying("list", path):
            system, full = self._locate(path)
            found = {entry["name"].rstrip("/"): entry for entry in system.ls(full, detail=True)}
            if found.pop(full, {}).get("size"):  # an empty one is how consoles make a folder
                raise NotADirectoryError(errno.ENOTDIR, "Not a directory")
            return sorted(name.rpartition("/")[2] for name in found)
        return []

    def sizes(self, path: str) -> dict[str, int]:
        with suppress(FileNotFoundError), self._trying("list", path):
            system, full = self._locate(path)
            found = system.find(full, detail=True)
            return {path + name[len(full) :]: entry["size"] for name, entry in found.items()}
        return {}

    def modified(self, path: str) -> float:
        with self._trying("read", path):
            system, full = self._locate(path)
            return float(system.modified(full).timestamp())

    def _create(self, path: str) -> Any:
        system, full = self._locate(path)
        if not system.async_impl:  # object stores have no folders; there it would make a bucket
            system.makedirs(full.rpartition("/")[0], exist_ok=True)
        return system.open(full, "wb")

    def sync(self, paths: Sequence[str]) -> None:
        pass

    def publish(self, path: str, pieces: Iterable[bytes | Bytes]) -> None:
        # One request: a file object that is interrupted would upload what it had when closed.
        with self._trying("write", path):
            system, full = self._locate(path)
            if not system.async_impl:
                system.makedirs(full.rpartition("/")[0], exist_ok=True)
            system.pipe_file(full, b"".join(bytes(piece) for piece in pieces))

    def move_tree(self, path: str, target: str, last: Sequence[str]) -> None:
        def copy(name: str) -> None:
            with self._trying("move", path):
                system, full = self._locate(f"{target}/{name}")
                if not system.async_impl:
                    system.makedirs(full.rpartition("/")[0], exist_ok=True)
                system.cp_file(self._locate(f"{path}/{name}")[1], full)

        names = [file.removeprefix(f"{path}/") for file in self.sizes(path)]
        self.map(copy, [name for name in names if name not in last])
        for name in filter(names.__contains__, last):
            copy(name)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError), self._trying("remove", path):
            system, full = self._locate(path)
            system.rm_file(full)

    def remove_tree(self, path: str) -> None:
        self.map(self.remove, list(self.sizes(path)))  # `rm` would read the path as a pattern
        system, full = self._locate(path)
        if not system.async_impl:
            with suppress(OSError):
                for parent, _, _ in list(system.walk(full, topdown=False)):
                    system.rmdir(parent)


def folder_at(url: Url | Folder) -> Folder:
    if isinstance(url, Folder):
        return url
    text = os.fspath(url).removeprefix("file://")
    if "://" in text:
        return RemoteFolder(text.rstrip("/"))
    return Folder(str(Path(text).expanduser().absolute()))
