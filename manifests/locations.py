"""Local paths and fsspec URLs behind one set of calls. Local ones never import fsspec."""

# os.path on strings is several times faster than Path over a million rows.
# ruff: noqa: PTH109, PTH111, PTH112, PTH116, PTH118, PTH123, PTH208

import io
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import IO, Any
from urllib.parse import urljoin

from ..redaction import redact
from .errors import ManifestError

_SCHEME = re.compile(r"[A-Za-z][\w+.:-]+://")
_SLOW_LOOKUP = 3e-4  # Seconds. Threads hide the latency of a network, but slow a local disk down.


def is_url(location: str) -> bool:
    return "://" in location and _SCHEME.match(location) is not None


def is_web(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def absolute(location: str, base: str = "") -> str:
    """An absolute path or URL. A relative `location` starts at `base`, or the working folder."""
    if is_url(location):
        if is_web(location) and "?" in location:  # a slash may end its signature
            return location
        return absolute(location[7:]) if location.startswith("file://") else location.rstrip("/")
    if location.startswith("~"):
        location = os.path.expanduser(location)
    if location.startswith("/"):
        return os.path.normpath(location)
    if is_web(base):
        return urljoin(f"{base}/", f"./{location.replace('#', '%23')}")
    if is_url(base):
        scheme, _, rest = base.rpartition("://")
        return f"{scheme}://{os.path.normpath(f'{rest}/{location}')}"
    joined = f"{(base or os.getcwd()).rstrip('/')}/{location}"
    if ".." in location.split("/"):
        # The parent of a linked folder is the parent of its target, as the shell's `cat` sees it.
        folder, _, rest = joined.rpartition("/../")
        return os.path.normpath(os.path.join(os.path.realpath(f"{folder}/.."), rest))
    return os.path.normpath(joined)


def folder_of(location: str) -> str:
    """Where the relative paths in the file at this absolute `location` start."""
    return (location.partition("?")[0] if is_web(location) else location).rpartition("/")[0] or "/"


def name_of(location: str) -> str:
    """The last part of a path or URL, without the query of a web address."""
    if is_web(location):
        location = redact(location).partition("?")[0]
    return location.rpartition("/")[2]


def suffix_of(location: str) -> str:
    """The extension in lower case, with its dot; empty if there is none."""
    stem, _, suffix = name_of(location).rpartition(".")
    return f".{suffix.lower()}" if stem else ""


@contextmanager
def reaching(location: str) -> Iterator[None]:
    """Report a failure to reach `location` as a ManifestError."""
    try:
        yield
    except ManifestError:
        raise
    except Exception as error:  # Each fsspec back end has errors of its own.
        cause = "no such file or folder" if isinstance(error, FileNotFoundError) else None
        # A traceback would show the cause, and with it any password.
        raise ManifestError(
            f"{location}: {cause or getattr(error, 'strerror', None) or error}"
        ) from (error if redact(location) == location else None)


def filesystem(url: str) -> tuple[Any, str]:
    """The fsspec file system of a URL, and the path within it."""
    import fsspec

    system, path = fsspec.core.url_to_fs(url)
    system.invalidate_cache()  # A listing kept from an earlier run would hide changes.
    return system, path


def info_of(url: str) -> dict[str, Any]:
    """Its type, its size and what marks its version, under fsspec's names."""
    if is_web(url):
        from .web import info

        return info(url)
    system, path = filesystem(url)
    return dict(system.info(path))


def open_bytes(location: str, beat: Callable[[], object] = lambda: None) -> IO[bytes]:
    """`beat` is called while a web server is waited for."""
    if not is_url(location):
        return open(location, "rb")
    if is_web(location):
        from .web import WebFile

        return io.BufferedReader(WebFile(location, beat), 1 << 16)
    system, path = filesystem(location)
    return system.open(path, "rb", block_size=1 << 18)


def read_text(location: str) -> str:
    with reaching(location), open_bytes(location) as file:
        data = file.read()
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ManifestError(
            f"{location}, line {line}: this is not UTF-8 text; save the file as UTF-8"
        ) from error


def is_folder(location: str) -> bool:
    """Whether `location` is a folder or a file. ManifestError if it is neither."""
    with reaching(location):
        if is_url(location):
            return bool(info_of(location)["type"] == "directory")
        os.stat(location)
        return os.path.isdir(location)


def names_in(folder: str) -> list[str]:
    if not is_url(folder):
        return os.listdir(folder)
    system, path = filesystem(folder)
    return [name_of(child) for child in system.ls(path, detail=False)]


def map_files(
    function: Callable[[Any], Any], items: Sequence[Any], remote: bool = False
) -> list[Any]:
    """`map`, a block at a time, in threads if `remote` or once the calls prove to wait."""
    results: list[Any] = []
    began, worked = time.perf_counter(), time.thread_time()
    while len(results) < len(items) and not remote:
        results += map(function, items[len(results) : len(results) + 8])
        waited = time.perf_counter() - began - (time.thread_time() - worked)
        if waited > 0.2 and waited > _SLOW_LOOKUP * len(results):
            break
    with ThreadPoolExecutor(32) as pool:
        for first in range(len(results), len(items), 4096):
            results += pool.map(function, items[first : first + 4096])
    return results
