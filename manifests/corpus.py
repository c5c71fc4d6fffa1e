"""From what the user names on the command line to the list of videos."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence

from ..names import IMAGE_SUFFIXES, MEDIA_SUFFIXES, split_suffix
from .columns.options import Columns
from .entry import Entry
from .errors import ManifestError
from .fitting import FrameTimes
from .folders import Census, find_media, stem_of
from .formats.reading import MANIFEST_SUFFIXES, UNREAD_SUFFIXES
from .locations import absolute, is_folder, suffix_of
from .manifest import Manifest
from .matching import Library

_DESCRIBED = 3  # manifests


class Corpus(list[Entry]):
    """The entries, and how the sources were understood."""

    def __init__(self) -> None:
        self.census = Census()
        self.manifests: list[str] = []  # how each was read
        self.unread: dict[str, str] = {}  # by id, why a row has no entry

    def describe(self) -> list[str]:
        others = len(self.manifests) - _DESCRIBED
        more = [f"and {others:,} more manifest{'s' * (others > 1)}"] * (others > 0)
        found, *passed_over = self.census.lines() if self else ["no file"]
        return [f"Corpus: {found}", *self.manifests[:_DESCRIBED], *more, *passed_over]


def read_corpus(
    sources: Sequence[str],
    videos: str | None = None,
    columns: Columns = Columns(),  # noqa: B008 (immutable)
    frame_times: FrameTimes = lambda path: f"{path}: it was not opened",
) -> Corpus:
    """The videos of folders, files and manifests, each once, in a stable order.

    With `videos`, the ids or paths of a manifest are matched to the files anywhere under that
    folder. A row whose file is missing stays in; a source that is missing is a ManifestError.
    """
    library = Library(str(videos)) if videos else None
    corpus, by_id = Corpus(), dict[str, Entry]()
    for source in sources:
        location, unread = absolute(str(source)), {}
        entries: Iterable[Entry]
        if is_searched := is_folder(location):
            entries = find_media(location, corpus.census)
        elif suffix_of(location) in MANIFEST_SUFFIXES | UNREAD_SUFFIXES:
            manifest = Manifest(location, library, columns, frame_times)
            entries, unread = manifest.entries, manifest.unread
            corpus.manifests.append(manifest.describe())
        else:
            entries = [Entry(stem_of(location), location)]
        corpus.unread |= unread
        empty, before = not unread, len(corpus)
        for entry in entries:
            empty = False
            if (first := by_id.setdefault(entry.id, entry)) is entry:
                corpus.append(entry)
            elif first != entry:
                raise ManifestError(
                    f"two videos have the id {entry.id!r}: {_describe(first)} and "
                    f"{_describe(entry)}. Rename one, or give them different ids in a manifest"
                )
        if empty:
            raise ManifestError(f"{source}: no videos or images were found in it")
        if not is_searched:
            _count(corpus.census, corpus[before:])
    if (columns.states_times or columns.time_unit) and not corpus.manifests:
        raise ManifestError("options for times need a manifest, and no source is one")
    return corpus


def _count(census: Census, entries: list[Entry]) -> None:
    endings = Counter(entry.path.rpartition(".")[2].lower() for entry in entries)
    stills = sum(n for ending, n in endings.items() if f".{ending}" in IMAGE_SUFFIXES)
    has_others = any(f".{ending}" not in MEDIA_SUFFIXES for ending in endings)
    others = (entry.path for entry in entries if not split_suffix(entry.path)[1])
    folders = sum(map(os.path.isdir, others)) if has_others else 0
    census.stills += stills
    census.frame_folders += folders
    census.videos += len(entries) - stills - folders


def _describe(entry: Entry) -> str:
    extras = [f"{k} {v}" for k, v in list(entry._asdict().items())[2:] if v is not None]
    return f"{entry.path} ({', '.join(extras)})" if extras else entry.path
