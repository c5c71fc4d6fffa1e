"""Matching the ids of an annotation file to the files under a folder."""

import re
from functools import cached_property

from ..names import IMAGE_SUFFIXES, Names, split_suffix
from .errors import ManifestError
from .folders import Census, find_media
from .locations import absolute, is_folder

_CUT = re.compile(r"_\d{6}_\d{6}(?:\.\w+)?$")


class Library:
    """The videos, stills and folders of frames anywhere under one folder, by name."""

    def __init__(self, folder: str) -> None:
        self.folder = absolute(folder)
        if not is_folder(self.folder):
            raise ManifestError(f"{folder}: --videos needs a folder, and this is a file")
        self._base = self.folder.rstrip("/") + "/"
        entries = find_media(self.folder, census := Census(), everything=True)
        self._names = Names(entry.path[len(self._base) :] or "." for entry in entries)
        self._has_stills = bool(census.stills)

    def find(self, key: str) -> str | None:
        """The file that an id, a name or a path stands for. ValueError if several fit equally."""
        found = self._names.find(key, anywhere=key.startswith("/") or "://" in key)
        is_stand_in = self._has_stills and found and _is_still(found) and not _is_still(key)
        if not found or (is_stand_in and found.rpartition("/")[0] in self._poster_folders):
            return None  # The poster of a missing video is not that video.
        return self._base + found

    def find_segment(self, key: str, start: float, end: float) -> tuple[str | None, bool]:
        """The clip that was cut from a video at these times, or else the video; and which it is."""
        if cut := self._names.find_cut(key, start, end):
            return self._base + cut, True
        found = self.find(key)
        # Another cut of the same upload is another clip.
        is_other = found and _CUT.search(found, len(found) - 21) and not _CUT.search(key)
        return None if is_other else found, False

    @cached_property
    def _poster_folders(self) -> set[str]:
        """Those in which some video has an image of the same name."""
        return {
            still.rpartition("/")[0]
            for paths in self._names.namesakes()
            for still in filter(_is_still, paths)
            if any(split_suffix(p)[0] == split_suffix(still)[0] and not _is_still(p) for p in paths)
        }


def _is_still(path: str) -> bool:
    return split_suffix(path)[1] in IMAGE_SUFFIXES
