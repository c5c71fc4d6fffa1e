"""A store's files behind an fsspec URL."""

import errno
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..errors import StoreError
from .folder import BLOCK, DEBRIS_SECONDS, Bytes, Folder, repeatable


class RemoteFolder(Folder):
    """A prefix of an fsspec file system. An object appears whole, and durable, once closed."""

    requests = 16

    def _locate(self, path: str) -> tuple[Any, str]:
        from fsspec.core import url_to_fs

        # fsspec keeps one connection a process, so this is safe after a fork and pickles.
        # A cached listing would hide other writers' commits.
        system, root = url_to_fs(self.address, use_listings_cache=False)
        return system, f"{root}/{path}" if path else root

    @repeatable
    def read(self, path: str) -> bytes:
        with self._trying("read", path):
            system, full = self._locate(path)
            return bytes(system.cat_file(full))

    @repeatable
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

    @repeatable
    def names(self, path: str) -> list[str]:
        with suppress(FileNotFoundError), self._trying("list", path):
            system, full = self._locate(path)
            found = {entry["name"].rstrip("/"): entry for entry in system.ls(full, detail=True)}
            if found.pop(full, {}).get("size"):  # an empty one is how consoles make a folder
                raise NotADirectoryError(errno.ENOTDIR, "Not a directory")
            return sorted(name.rpartition("/")[2] for name in found)
        return []

    @repeatable
    def sizes(self, path: str) -> dict[str, int]:
        with suppress(FileNotFoundError), self._trying("list", path):
            system, full = self._locate(path)
            found = system.find(full, detail=True)
            return {path + name[len(full) :]: entry["size"] for name, entry in found.items()}
        return {}

    @repeatable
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

    @repeatable
    def _publish(self, path: str, pieces: Sequence[bytes | Bytes]) -> None:
        # One request: a file object that is interrupted would upload what it had when closed.
        with self._trying("write", path):
            system, full = self._locate(path)
            if not system.async_impl:
                system.makedirs(full.rpartition("/")[0], exist_ok=True)
            system.pipe_file(full, b"".join(np.frombuffer(p, np.uint8).data for p in pieces))

    @repeatable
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

    @repeatable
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

    def abort_uploads(self, age: float = DEBRIS_SECONDS) -> int:
        system, full = self._locate("")
        if "s3" not in system.protocol:
            return 0
        bucket, _, key = full.partition("/")
        asked, count = {"Bucket": bucket, "Prefix": key and f"{key}/"}, 0
        # Listing them takes a permission of its own, and not every server offers it.
        with suppress(StoreError, FileNotFoundError), self._trying("list", ""):
            for upload in system.call_s3("list_multipart_uploads", **asked).get("Uploads", []):
                if time.time() - upload["Initiated"].timestamp() >= age:
                    which = {"Key": upload["Key"], "UploadId": upload["UploadId"]}
                    system.call_s3("abort_multipart_upload", Bucket=bucket, **which)
                    count += 1
        return count
