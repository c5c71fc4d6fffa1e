"""Downloading one file over HTTP: checked, taken up where it was cut, and with progress."""

import hashlib
import os
import re
import shutil
import sys
import time
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.request import Request, urlopen

TIMEOUT_SECONDS = 30
PAUSES = (0.5, 2, 8)  # before each further try, while tries bring nothing new


class Checksum(NamedTuple):
    algorithm: str
    prefix: str

    @classmethod
    def in_name(cls, name: str) -> "Checksum | None":
        """As torchvision and detectron2 put it there."""
        if found := re.search(r"-([0-9a-f]{8,64})\.pth$", name):
            return cls("sha256", found[1])
        if found := re.fullmatch(r"model_final_([0-9a-f]{6})\.pkl", name):
            return cls("md5", found[1])
        return None

    def fits(self, path: Path) -> bool:
        hasher = hashlib.new(self.algorithm, usedforsecurity=False)
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: hasher).hexdigest().startswith(self.prefix)


def download(url: str, path: Path, checksum: Checksum | None) -> None:
    """Make the absent `path` appear whole, or raise OSError.

    Many processes may do so at once. Locks fail on some shared disks, so each has a partial file
    of its own, which starts as a copy of the longest that is there.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    owner, stalls, most = os.urandom(4).hex(), 0, 0
    while True:
        try:
            partial = _fetch(url, path, owner)
            break
        except (OSError, HTTPException) as error:
            if path.exists():  # another process was quicker
                return
            have = max(map(_size, _partials(path)), default=0)
            stalls, most = 0 if have > most else stalls + 1, max(most, have)
            may_pass = error.code in (429, 502, 503, 504) if isinstance(error, HTTPError) else have
            if not may_pass or stalls >= len(PAUSES):
                kept = f"; the next try goes on from {have / 1e6:.1f} MB" if have else ""
                raise OSError(f"{error}{kept}") from error
            time.sleep(PAUSES[stalls])
    with suppress(FileNotFoundError):  # removed by a process that was quicker
        if not checksum or checksum.fits(partial):
            partial.replace(path)
    for file in _partials(path):
        file.unlink(missing_ok=True)
    if not path.exists():
        raise OSError("what arrived does not have the hash that is in its name")


def _partials(path: Path) -> list[Path]:
    return [file for file in path.parent.glob("*.download") if file.name.startswith(path.name)]


def _size(file: Path) -> int:
    with suppress(FileNotFoundError):
        return file.stat().st_size
    return 0


def _open(url: str, start: int = 0) -> Any:
    headers = {"User-Agent": "vidgraph"} | ({"Range": f"bytes={start}-"} if start else {})
    return urlopen(Request(url, headers=headers), timeout=TIMEOUT_SECONDS)


def _fetch(url: str, path: Path, owner: str) -> Path:
    """Complete the owner's partial file, which is named after the version that the server has."""
    with _open(url) as response:
        version = [response.headers[name] for name in ("Content-Length", "ETag", "Last-Modified")]
        total, tag = int(version[0] or 0), hashlib.sha256(repr(version).encode()).hexdigest()[:8]
        own = path.with_name(f"{path.name}.{tag}-{owner}.download")
        longest = max([own, *_partials(path.with_name(f"{path.name}.{tag}"))], key=_size)
        if longest != own:
            shutil.copyfile(longest, own)
        # A range that starts at the end would be refused.
        if (start := min(_size(own), total - 1)) <= 0:
            return _receive(response, own, 0, total)
    with _open(url, start) as response:
        is_rest = response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
        return _receive(response, own, start if is_rest else 0, total)


def _receive(response: Any, partial: Path, start: int, total: int) -> Path:
    from tqdm import tqdm

    shown: dict[str, Any] = {"desc": partial.name.rsplit(".", 2)[0], "unit": "B", "initial": start}
    every = 0.1 if sys.stderr.isatty() else 30  # a job's log gets few lines
    with (
        partial.open("r+b" if start else "wb") as file,
        tqdm(total=total or None, unit_scale=True, mininterval=every, **shown) as progress,
    ):
        file.seek(start)
        while block := response.read1(1 << 20):
            progress.update(file.write(block))
        if file.tell() < total:
            raise OSError(f"the connection ended after {file.tell():,} of {total:,} bytes")
        file.flush()
        os.fsync(file.fileno())
    return partial
