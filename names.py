"""Which video a name stands for: among the files under a folder, or among a store's ids."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property

VIDEO_SUFFIXES = frozenset({
    ".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".gif", ".h264",
    ".h265", ".hevc", ".ivf", ".m2t", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov",
    ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".qt", ".rm", ".rmvb", ".ts", ".vob",
    ".webm", ".wmv", ".y4m", ".apng", ".avifs", ".dav", ".m1v", ".mpe", ".mpv", ".ogm", ".tod",
    ".wtv",
})  # fmt: skip
IMAGE_SUFFIXES = frozenset({
    ".avif", ".bmp", ".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif",
    ".tiff", ".webp", ".jpe", ".mpo", ".pbm", ".pnm",
})  # fmt: skip
MEDIA_SUFFIXES = VIDEO_SUFFIXES | IMAGE_SUFFIXES
# Listed, because Pillow would hand some other formats to outside programs.
PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "AVIF", "PPM")

_DECORATED = [
    re.compile(r"v_(.+)"),  # ActivityNet
    re.compile(r"(.+)_\d{6}_\d{6}"),  # Kinetics, cut
    re.compile(r".* \[([\w-]+)\]"),  # yt-dlp
    re.compile(r"vid(?:eo)?(\d+)"),  # MSRVTT-QA and MSVD-QA
    re.compile(r"(?:.*_)?(?=\d{12}$)0*(\d+)"),  # COCO
]
_IMAGE_NUMBER = re.compile(r"(?:.*_)?0*(\d+)")
# MOTChallenge's `SEQ-02/img1` is known as `SEQ-02`.
NAMELESS = re.compile(r"img1?|imgs|images?|frames?|rgb|colou?r|video", re.IGNORECASE)
_Index = dict[str, str | list[str]]  # A list for each of a million names would double the memory.


def split_suffix(path: str) -> tuple[str, str]:
    """A path without the extension of a video or an image, and that extension in lower case."""
    at = path.rfind(".")
    suffix = path[at:].lower()
    return (path[:at], suffix) if at > 0 and suffix in MEDIA_SUFFIXES else (path, "")


def segment_ending(start: float | None, end: float | None) -> str:
    """What tells one segment of a video from another in an id: `_0_2.5`, or `_2.5_end`."""
    return f"_{start or 0:.12g}_{'end' if end is None else f'{end:.12g}'}"


def cut_endings(start: float, end: float) -> tuple[str, ...]:
    """How the names of clips that were cut from an upload end: Kinetics, VGGSound and MSVD."""
    padded = f"_{int(start):06d}"
    return f"{padded}_{int(end):06d}", padded, segment_ending(start, end)


class Names:
    """Paths below a folder, or ids, by the names that annotation files give them."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._names = _index((split_suffix(path.rpartition("/")[2])[0], path) for path in paths)

    def find(self, key: str, anywhere: bool = False) -> str | None:
        """The path that an id, a name or a path stands for. ValueError if several fit equally.

        Unless `anywhere`, its folders must not contradict the key's.
        """
        key = unicodedata.normalize("NFC", key)
        whole = key.rpartition("/")[2]
        name = split_suffix(whole)[0]
        found = self._names.get(whole) or self._names.get(name)  # `a.mov` may be `a.mov.mp4`
        if not found:
            found = self._names.get(name.removeprefix("v_")) or self._aliases.get(name)
        if not found:
            return None
        paths = [found] if isinstance(found, str) else found
        if "/" in key and not anywhere:
            # `cats/01` is not `dogs/01`, although `cats/01` may have been moved up to `01`.
            paths = [path for path in paths if _lies_along(path, key)]
        if len(paths) > 1:
            paths = _best(paths, key)
        if len(paths) > 1:
            raise ValueError(f"{key!r} could be {min(paths)} or {max(paths)}")
        return paths[0] if paths else None

    def find_cut(self, key: str, start: float, end: float) -> str | None:
        """The path whose name is the key's, followed by these times."""
        if self._cut_from:
            stem = split_suffix(key)[0]
            name = unicodedata.normalize("NFC", stem.rpartition("/")[2])
            for ending in cut_endings(start, end) if name in self._cut_from else ():
                if name + ending in self._names:
                    return self.find(stem + ending)
        return None

    @cached_property
    def _cut_from(self) -> set[str]:
        """What comes before the last one or two numbers of a name."""
        parts = (name.rpartition("_") for name in self._names if "_" in name)
        heads = {head for head, _, last in parts if last[:1].isdecimal()}
        return heads | {head.rpartition("_")[0] for head in heads}

    def namesakes(self) -> Iterator[list[str]]:
        """The groups of paths that share a name."""
        return (paths for paths in self._names.values() if isinstance(paths, list))

    @cached_property
    def _aliases(self) -> _Index:
        def named() -> Iterator[tuple[str, str]]:
            for name, found in self._names.items():
                yield from ((name, path) for path in ([found] if isinstance(found, str) else found))

        def pairs() -> Iterator[tuple[str, str]]:
            folders = {path for _, path in named() if not split_suffix(path)[1]}
            for name, path in named():
                still = split_suffix(path)[1] in IMAGE_SUFFIXES
                if still and path.rpartition("/")[0] in folders:
                    continue  # The number of a frame is no id.
                for pattern in [_IMAGE_NUMBER] if still else _DECORATED:
                    if match := pattern.fullmatch(name):
                        yield match[1], path
                if not still and "/" in path and NAMELESS.fullmatch(name):
                    yield path.split("/")[-2], path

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


def _folders(path: str, key: str) -> Iterator[tuple[str, str]]:
    """The folders of both in pairs, from the innermost."""
    *ours, name = unicodedata.normalize("NFC", path).split("/")
    *theirs, wanted = key.split("/")
    if ours[-1:] == [wanted] and NAMELESS.fullmatch(split_suffix(name)[0]):
        ours.pop()
    named = [part for part in theirs if part not in ("", ".", "..")]
    return zip(reversed(ours), reversed(named), strict=False)


def _lies_along(path: str, key: str) -> bool:
    return all(ours == theirs for ours, theirs in _folders(path, key))


def _best(paths: list[str], key: str) -> list[str]:
    """Those that share most folders with `key`, then its extension; a video before its poster."""
    wanted = split_suffix(key)[1]

    def fit(path: str) -> tuple[int, bool, bool]:
        same, suffix = [a == b for a, b in _folders(path, key)], split_suffix(path)[1]
        return [*same, False].index(False), suffix == wanted, suffix not in IMAGE_SUFFIXES

    best = max(map(fit, paths))
    return [path for path in paths if fit(path) == best]
