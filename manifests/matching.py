"""Matching the ids of an annotation file to the files under a folder."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property

from ..names import IMAGE_SUFFIXES, MEDIA_SUFFIXES
from .errors import ManifestError
from .folders import find_media
from .locations import absolute, is_folder, name_of, open_bytes, suffix_of

_DECORATED = [
    re.compile(r"v_(.+)"),  # ActivityNet
    re.compile(r"(.+)_\d{6}_\d{6}"),  # Kinetics, cut
    re.compile(r".* \[([\w-]+)\]"),  # yt-dlp
    re.compile(r"vid(?:eo)?(\d+)"),  # MSRVTT-QA and MSVD-QA
]
_IMAGE_NUMBER = re.compile(r"(?:.*_)?0*(\d+)")  # COCO
_Index = dict[str, str | list[str]]  # A list for each of a million names would double the memory.


class Library:
    """The videos, stills and folders of frames anywhere under one folder, by name."""

    def __init__(self, folder: str) -> None:
        self.folder = absolute(folder)
        if not is_folder(self.folder):
            raise ManifestError(f"{folder}: --videos needs a folder, and this is a file")
        self._names = _index((name_of(entry.id), entry.path) for entry in find_media(self.folder))

    def find(self, key: str) -> str | None:
        """The file that an id, a name or a path stands for. ValueError if several fit equally."""
        key = unicodedata.normalize("NFC", key)
        bare = key.rpartition(".")[0] if suffix_of(key) in MEDIA_SUFFIXES else key
        name = name_of(bare)
        found = (
            self._names.get(name)
            or self._names.get(name.removeprefix("v_"))
            or self._aliases.get(name)
        )
        if not found:
            return None
        paths = [found] if isinstance(found, str) else found
        if "/" in bare and not key.startswith("/"):
            # `cats/01` is not `dogs/01`, although `cats/01` may have been moved up to `01`.
            paths = [path for path in paths if self._lies_along(path, bare)]
        if len(paths) > 1:
            paths = _best(paths, key)
        if len(paths) > 1:
            raise ValueError(f"two files have the id {key!r}: {paths[0]} and {paths[1]}")
        return paths[0] if paths else None

    def _lies_along(self, path: str, key: str) -> bool:
        ours = path[len(self.folder) + 1 :].split("/")[:-1]
        theirs = [part for part in key.split("/")[:-1] if part not in (".", "..")]
        return all(a == b for a, b in zip(reversed(ours), reversed(theirs), strict=False))

    @cached_property
    def _aliases(self) -> _Index:
        def pairs() -> Iterator[tuple[str, str]]:
            for name, found in self._names.items():
                for path in [found] if isinstance(found, str) else found:
                    still = suffix_of(path) in IMAGE_SUFFIXES
                    for pattern in [_IMAGE_NUMBER] if still else _DECORATED:
                        if match := pattern.fullmatch(name):
                            yield match[1], path

        return _index(pairs())


def _index(pairs: Iterable[tuple[str, str]]) -> _Index:
    index: _Index = {}
    for name, path in pairs:
        name = unicodedata.normalize("NFC", name)
        if (first := index.setdefault(name, path)) is path:
            continue
        if isinstance(first, str):
            index[name] = [first, path]
        else:
            first.append(path)
    return index


def _best(paths: list[str], key: str) -> list[str]:
    """Those that share most folders with `key`, then its extension; a video before its poster."""
    folders = key.split("/")[-2::-1]

    def fit(path: str) -> tuple[int, bool, bool]:
        same = [a == b for a, b in zip(path.split("/")[-2::-1], folders, strict=False)]
        suffix = suffix_of(path)
        return [*same, False].index(False), suffix == suffix_of(key), suffix not in IMAGE_SUFFIXES

    best = max(map(fit, paths))
    return [path for path in paths if fit(path) == best]


def is_original(path: str, start: float, end: float) -> bool | None:
    """Whether the file is the whole upload that a clip's times refer to, or already that clip.

    None if its length does not tell.
    """
    import av

    only_this_file = {"protocol_whitelist": "none"}  # a playlist must not open what it names
    try:
        with open_bytes(path) as file, av.open(file, "r", options=only_this_file) as container:
            length = (container.duration or 0) / av.time_base
    except (OSError, av.FFmpegError):
        return None
    slack = 2  # Seconds: cuts land on keyframes, and indexes round their times.
    if length > end - start + slack and length >= end - slack:
        return True
    return False if length < end - slack else None
