"""A number for each entry that changes when what would be extracted from it changes."""

# os.stat on strings is several times faster than Path over a million files.
# ruff: noqa: PTH116

import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import blake2b
from typing import Any

from .entry import Entry
from .folders import frame_files
from .locations import filesystem, is_url, name_of, reaching

_VERSION_KEYS = ("ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified", "created")
_LIST_FROM = 16  # Files wanted from one remote folder that make listing it cheaper than asking.
_SLOW_LOOKUP = 3e-4  # Seconds. Threads hide the latency of a network, but slow a local disk down.


def stamps(entries: Sequence[Entry]) -> list[int | None]:
    """63-bit digests of size, mtime or ETag, segment and boxes file; None where a file is missing.

    The path is left out, so a corpus that is moved with its times kept is not extracted again.
    """
    urls = {path for e in entries for path in (e.path, e.boxes) if path and is_url(path)}
    remote = _remote_versions(urls)

    def version(path: str) -> str | None:
        return remote[path] if path in remote else _local_version(path)

    def stamp(entry: Entry) -> int | None:
        if (video := version(entry.path)) is None:
            return None
        boxes = entry.boxes and (version(entry.boxes) or "missing")
        end = entry.end and float(entry.end)
        text = f"{video} {float(entry.start or 0)} {end} {boxes}"
        return int.from_bytes(blake2b(os.fsencode(text), digest_size=8).digest()) >> 1

    return _map(stamp, entries)


def _map(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`map`, a block at a time, in threads once the calls prove to spend their time waiting."""
    results: list[Any] = []
    began, worked = time.perf_counter(), time.thread_time()
    while len(results) < len(items):
        results += map(function, items[len(results) : len(results) + 8])
        waited = time.perf_counter() - began - (time.thread_time() - worked)
        if waited > 0.2 and waited > _SLOW_LOOKUP * len(results):
            break
    with ThreadPoolExecutor(32) as pool:
        for first in range(len(results), len(items), 4096):
            results += pool.map(function, items[first : first + 4096])
    return results


def _local_version(path: str) -> str | None:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return _folder_version((file, _local_version(file)) for file in frame_files(path))
    except (OSError, ValueError):
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


def _folder_version(frames: Iterable[tuple[str, str | None]]) -> str:
    text = "\n".join(f"{name_of(file)} {version}" for file, version in frames)
    return blake2b(os.fsencode(text), digest_size=16).hexdigest()


def _remote_versions(urls: set[str]) -> dict[str, str | None]:
    folders = defaultdict(list)
    for url in urls:
        folders[url.rpartition("/")[0]].append(url)
    versions: dict[str, str | None] = {}
    crowded = [
        folder
        for folder, members in folders.items()
        if len(members) >= _LIST_FROM and not folder.startswith(("http://", "https://"))
    ]
    for folder, listing in zip(crowded, _map(_listing, crowded), strict=True):
        for url in folders[folder]:
            info = listing.get(name_of(url))
            if not info or info["type"] != "directory":
                versions[url] = _info_version(info) if info else None
    rest = list(urls - versions.keys())
    return versions | dict(zip(rest, _map(_remote_version, rest), strict=True))


def _listing(folder: str) -> dict[str, dict[str, Any]]:
    with reaching(folder):
        system, path = filesystem(folder)
        try:
            return {name_of(info["name"]): info for info in system.ls(path, detail=True)}
        except FileNotFoundError:
            return {}


def _remote_version(url: str) -> str | None:
    with reaching(url):
        system, path = filesystem(url)
        try:
            info = system.info(path)
        except FileNotFoundError:
            return None
        if info["type"] != "directory":
            return _info_version(info)
        listing = _listing(url)
        return _folder_version((f, _info_version(listing[name_of(f)])) for f in frame_files(url))


def _info_version(info: dict[str, Any]) -> str:
    return f"{info['size']} {next((info[key] for key in _VERSION_KEYS if info.get(key)), '')}"
