"""The few file operations that a store needs, on a local disk or behind an fsspec URL."""

import os
from pathlib import Path

from .folder import BLOCK, TEMPORARY, Bytes, Folder
from .remote import RemoteFolder

__all__ = ["BLOCK", "TEMPORARY", "Bytes", "Folder", "Url", "folder_at"]

Url = str | os.PathLike[str]


def folder_at(url: Url | Folder) -> Folder:
    if isinstance(url, Folder):
        return url
    text = os.fspath(url).removeprefix("file://")
    if "://" in text:
        return RemoteFolder(text.rstrip("/"))
    return Folder(str(Path(text).expanduser().absolute()))
