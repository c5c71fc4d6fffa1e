"""Which stored video a name stands for. Names match as an annotation file's do in `extract`."""

from collections.abc import Iterable
from functools import cached_property

from ..names import Names
from .errors import StoreError
from .format.parts import VIDEOS, Part
from .format.snapshot import Snapshot, keys_of, positions
from .format.spec import Source
from .reader import Store

Segment = tuple[float | None, float | None]


def match_ids(store: Store, names: Iterable[str]) -> list[str]:
    """The store's id for each name. One that stands for no video comes back as it is."""
    for name in (names := list(names)):
        if not isinstance(name, str):
            raise StoreError(
                f"ids are text, but {name!r} is {type(name).__name__}. Read the column as text, "
                "so that an id such as 007 keeps its zeros."
            )
    matcher, exact = Matcher(store), positions(store.snapshot.keys, keys_of(names)) >= 0
    return [n if is_id else matcher.claim(n) or n for n, is_id in zip(names, exact, strict=True)]


class Matcher:
    """The videos of some stores, by their ids and by the names of their files."""

    def __init__(self, *stores: Store) -> None:
        self._stores = stores
        self._claimed: dict[str, str] = {}

    @cached_property
    def sources(self) -> dict[str, Source]:
        def read(snapshot: Snapshot) -> dict[str, Source]:
            notes = snapshot.gather(VIDEOS, lambda part: part.read_notes())
            ids = snapshot.gather(VIDEOS, Part.ids)
            return {id: Source(*note[:3]) for id, note in zip(ids, notes, strict=True)}

        return {id: source for store in self._stores for id, source in store.consult(read).items()}

    @cached_property
    def _ids(self) -> Names:
        return Names(self.sources)

    @cached_property
    def _of_file(self) -> dict[str, list[str]]:
        videos: dict[str, list[str]] = {}
        for id, source in self.sources.items():
            videos.setdefault(source.path, []).append(id)
        return videos

    @cached_property
    def _files(self) -> Names:
        return Names(self._of_file)

    def find(self, name: str, segment: Segment = (None, None), seconds: bool = True) -> str | None:
        """ValueError if several videos fit equally. A `segment` is in `seconds`, or in frames."""
        start, end = segment
        if end is not None:
            if id := self._ids.find_cut(name, start or 0, end):
                return id
            if path := self._files.find_cut(name, start or 0, end):
                return self._of_file[path][0]

        def fits(id: str) -> bool:
            """A video that is stored whole may have been cut at these times."""
            stored = self.sources[id].start or 0, self.sources[id].end
            return not (seconds and (start or end)) or stored in ((start or 0, end), (0, None))

        anywhere = name.startswith("/") or "://" in name
        if name in self.sources and fits(name):
            return name
        path = name if name in self._of_file else None
        if not path and (id := self._ids.find(name, anywhere)) and fits(id):
            return id
        path = path or self._files.find(name, anywhere)
        ids = list(filter(fits, self._of_file[path])) if path else []
        ids = [id for id in ids if self.sources[id][1:3] == segment] or ids
        if len(ids) > 1:
            raise ValueError(f"{name!r} could be {min(ids)} or {max(ids)}")
        return ids[0] if ids else None

    def claim(self, name: str, segment: Segment = (None, None), seconds: bool = True) -> str | None:
        """As `find`, but `cats/01` and `dogs/01` are never both the video `01`."""
        place = " or ".join(store.url for store in self._stores)
        try:
            id = self.find(name, segment, seconds)
        except ValueError as error:
            raise StoreError(f"in {place}, {error}") from None
        if id and "/" in name:
            first = self._claimed.setdefault(id, name)
            if first.split("/")[-2] != name.split("/")[-2]:
                raise StoreError(f"in {place}, {first!r} and {name!r} would both be {id!r}")
        return id
