"""An etag for each entry: a number that changes with its files' sizes and times."""

# os.stat on strings is several times faster than Path over a million files.
# ruff: noqa: PTH116

import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from ..redaction import redact
from .entry import Entry
from .errors import ManifestError
from .locations import filesystem, info_of, is_url, is_web, map_files, name_of, reaching
from .series import frame_files

_VERSION_KEYS = ("ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified", "created")
_LIST_FROM = 16  # Files wanted from one remote folder that make listing it cheaper than asking.

_Version = tuple[int, str] | str  # a size and a state, or why there is none


class FileStat(NamedTuple):
    etag: int  # 63 bits, of sizes, times or ETags, the segment and the boxes file
    size: int  # bytes of the video


def etags(entries: Sequence[Entry]) -> list[FileStat | str]:
    """Each entry's etag or, where a file cannot be reached, the cause."""
    urls = {path for e in entries for path in (e.path, e.boxes) if path and is_url(path)}
    remote = _remote_versions(urls)

    def version(path: str) -> _Version:
        return remote[path] if path in remote else _local_version(path)

    def etag(entry: Entry) -> FileStat | str:
        if isinstance(video := version(entry.path), str):
            return video
        if isinstance(boxes := version(entry.boxes) if entry.boxes else (0, None), str):
            return boxes
        text = f"{video[1]} {float(entry.start or 0)} {entry.end and float(entry.end)} {boxes[1]}"
        digest = blake2b(os.fsencode(text), digest_size=8).digest()
        return FileStat(int.from_bytes(digest) >> 1, video[0])

    return map_files(etag, entries)


def _absent(path: str) -> str:
    return f"{redact(path)}: no such file"


def _local_version(path: str) -> _Version:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return _folder_version((file, _local_version(file)) for file in frame_files(path))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return _absent(path)
    except OSError as error:
        return f"{path}: {error.strerror}"
    return status.st_size, f"{status.st_size} {status.st_mtime_ns}"


def _folder_version(frames: Iterable[tuple[str, _Version]]) -> _Version:
    size, lines = 0, []
    for file, version in frames:
        if isinstance(version, str):
            return version
        size += version[0]
        lines.append(f"{name_of(file)} {version[1]}")
    return size, blake2b(os.fsencode("\n".join(lines)), digest_size=16).hexdigest()


def _remote_versions(urls: set[str]) -> dict[str, _Version]:
    folders = defaultdict(list)
    for url in urls:
        folders[url.rpartition("/")[0]].append(url)
    versions: dict[str, _Version] = {}
    crowded = [
        folder
        for folder, members in folders.items()
        if len(members) >= _LIST_FROM and not is_web(folder)
    ]
    for folder, listing in zip(crowded, map_files(_try_listing, crowded), strict=True):
        for url in folders[folder] if listing is not None else ():
            info = listing.get(name_of(url))
            if not info or info["type"] != "directory":
                versions[url] = _info_version(info) if info else _absent(url)
    rest = sorted(urls - versions.keys())
    return versions | dict(zip(rest, map_files(_remote_version, rest, remote=True), strict=True))


def _listing(folder: str) -> dict[str, dict[str, Any]]:
    with reaching(folder):
        system, path = filesystem(folder)
        try:
            return {name_of(info["name"]): info for info in system.ls(path, detail=True)}
        except FileNotFoundError:
            return {}


def _try_listing(folder: str) -> dict[str, dict[str, Any]] | None:
    """None if it is refused. One may be allowed to read files and not to list them."""
    try:
        return _listing(folder)
    except ManifestError:
        return None


def _remote_version(url: str) -> _Version:
    try:
        with reaching(url):
            try:
                info = info_of(url)
            except FileNotFoundError:
                return _absent(url)
            if info["type"] != "directory":
                return _info_version(info)
            listing = _listing(url)
            return _folder_version(
                (f, _info_version(listing[name_of(f)])) for f in frame_files(url)
            )
    except ManifestError as error:
        return str(error)


def _info_version(info: dict[str, Any]) -> _Version:
    state = next((info[key] for key in _VERSION_KEYS if info.get(key)), "")
    return info["size"] or 0, f"{info['size']} {state}"
