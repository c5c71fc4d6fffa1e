"""From what the user names on the command line to the list of videos."""

from collections.abc import Iterable, Sequence

from .entry import Entry
from .errors import ManifestError
from .folders import find_media, stem_of
from .locations import absolute, is_folder, suffix_of
from .manifest import read_manifest
from .matching import Library
from .tables import MANIFEST_SUFFIXES

_OTHER_TABLES = {".ods", ".parquet", ".pkl", ".xls", ".xlsx", ".yaml", ".yml"}


def read_corpus(
    sources: Sequence[str], videos: str | None = None, id_column: str | None = None
) -> list[Entry]:
    """The videos of folders, files and manifests, each once, in a stable order.

    With `videos`, the ids or paths of a manifest are matched to the files anywhere under that
    folder. A row whose file is missing stays in; a source that is missing is a ManifestError.
    """
    library = Library(str(videos)) if videos else None
    corpus: dict[str, Entry] = {}
    for source in sources:
        entries = _read_source(absolute(str(source)), library, id_column)
        empty = True
        for entry in entries:
            empty = False
            if (first := corpus.setdefault(entry.id, entry)) != entry:
                raise ManifestError(
                    f"two videos have the id {entry.id!r}: {_describe(first)} and "
                    f"{_describe(entry)}. Rename one, or give them different ids in a manifest"
                )
        if empty:
            raise ManifestError(f"{source}: no videos or images were found in it")
    return list(corpus.values())


def _read_source(location: str, library: Library | None, id_column: str | None) -> Iterable[Entry]:
    if is_folder(location):
        return find_media(location)
    if suffix_of(location) in MANIFEST_SUFFIXES:
        return read_manifest(location, library, id_column)
    if suffix_of(location) in _OTHER_TABLES:
        raise ManifestError(f"{location}: save this manifest as CSV, TSV, JSON or JSON Lines")
    return [Entry(stem_of(location), location)]


def _describe(entry: Entry) -> str:
    extras = [f"{k} {v}" for k, v in list(entry._asdict().items())[2:] if v is not None]
    return f"{entry.path} ({', '.join(extras)})" if extras else entry.path
