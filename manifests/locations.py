"""Local paths and fsspec URLs behind one set of calls. Local ones never import fsspec."""

# os.path on strings is several times faster than Path over a million rows.
# ruff: noqa: PTH109, PTH111, PTH112, PTH116, PTH118, PTH123, PTH208

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from ..redaction import redact
from .errors import ManifestError

_SCHEME = re.compile(r"[A-Za-z][\w+.:-]+://")


def is_url(location: str) -> bool:
    return "://" in location and _SCHEME.match(location) is not None


def absolute(location: str, base: str = "") -> str:
    """An absolute path or URL. A relative `location` starts at `base`, or the working folder."""
    if is_url(location):
        return absolute(location[7:]) if location.startswith("file://") else location.rstrip("/")
    if location.startswith("~"):
        location = os.path.expanduser(location)
    if location.startswith("/"):
        return os.path.normpath(location)
    if is_url(base):
        scheme, _, rest = base.rpartition("://")
        return f"{scheme}://{os.path.normpath(f'{rest}/{location}')}"
    joined = f"{(base or os.getcwd()).rstrip('/')}/{location}"
    if ".." in location.split("/"):
        # The parent of a linked folder is the parent of its target, as the shell's `cat` sees it.
        folder, _, rest = joined.rpartition("/../")
        return os.path.normpath(os.path.join(os.path.realpath(f"{folder}/.."), rest))
    return os.path.normpath(joined)


def name_of(location: str) -> str:
    """The last part of a path or URL, without the query of a web address."""
    if location.startswith(("http://", "https://")):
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


def open_bytes(location: str) -> IO[bytes]:
    if not is_url(location):
        return open(location, "rb")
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
            system, path = filesystem(location)
            return bool(system.info(path)["type"] == "directory")
        os.stat(location)
        return os.path.isdir(location)


def names_in(folder: str) -> list[str]:
    if not is_url(folder):
        return os.listdir(folder)
    system, path = filesystem(folder)
    return [name_of(child) for child in system.ls(path, detail=False)]
