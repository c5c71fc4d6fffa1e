"""Which of the committed rows count: one version of each video, every stage from that version."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import DamageError
from .catalogue import Catalogue
from .encoding import hash64
from .files import Folder
from .journal import commit_files, file_of, read_commits
from .listing import lineage_of, list_parts, part_paths
from .parts import (
    DIGEST,
    EMPTY,
    FAILURES,
    FILES,
    FOOTAGE,
    HEAD,
    KEY,
    NOTES,
    OWN_LINEAGE,
    PROVENANCE,
    RUN,
    TIME,
    VIDEOS,
    Ints,
    Part,
)
from .spec import FRAMES, StageSpec
from .version1 import Part1, files_of

PART, ROW = len(HEAD), len(HEAD) + 1  # two more columns that say where a row lies
REMOVAL = 1  # the provenance of a row in the list of videos that removes its video
_MIX = 0x5851F42D4C957F2D

Flags = NDArray[np.bool_]


def provenance_of(footage: Ints, digests: Iterable[Ints]) -> Ints:
    """What rows were computed from: a hash of the footage and of each input's digest."""
    for digest in digests:
        footage = footage * _MIX + digest  # wraps round
    return footage


def failure_provenance(lineage: str) -> int:
    return int.from_bytes(bytes.fromhex(lineage), signed=True)


def newest(table: Ints, loses: Callable[[Ints], Flags]) -> Ints:
    """The winning row for each key and provenance, sorted by key. Rows are columns of `table`.

    Among those that are not marked by `loses`, the later run wins, so a stale writer cannot undo
    what a newer one did; then the later time. An empty row outranks the row that it copies.
    """
    order = np.argsort(table[KEY])
    keys = table[KEY, order]
    same = keys[1:] == keys[:-1]
    if same.any():
        shared = np.r_[same, False] | np.r_[False, same]
        rivals = table[:, order[shared]]
        ties = rivals[PART], rivals[DIGEST] == EMPTY
        ranks = np.lexsort(
            [*ties, *rivals[[TIME, RUN]], ~loses(rivals), *rivals[[PROVENANCE, KEY]]]
        )
        order[shared] = order[shared][ranks]
        bases = table[PROVENANCE, order]
        order = order[np.r_[~same | (bases[1:] != bases[:-1]), True]]
    return table.take(order, axis=1)


def positions(sorted_keys: Ints, keys: Ints) -> Ints:
    """The place of each of `keys` in `sorted_keys`, or -1."""
    if np.array_equal(sorted_keys, keys):
        return np.arange(len(keys))
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    places = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[places] == keys, places, -1)


def keys_of(ids: Sequence[str]) -> Ints:
    return np.fromiter(map(hash64, ids), np.int64, len(ids))


class Chosen(NamedTuple):
    """The row of one stage that counts for each video of a snapshot."""

    parts: list[Part]
    part: NDArray[np.int32]  # -1 where there is none
    row: NDArray[np.int32]
    time: Ints
    digest: Ints

    @property
    def readable(self) -> Flags:
        return np.asarray(self.digest != EMPTY)


class Failure(NamedTuple):
    id: str
    stage: str | None  # format 1 does not say
    cause: str


class Snapshot:
    """The videos that a store knew at one moment, numbered in the order of their keys.

    Stages are listed when first asked for; their rows are matched by provenance, so they fit the
    videos whenever that is. Damaged parts are left out, with a warning unless `quiet`.
    """

    def __init__(self, folder: Folder, quiet: bool = False, may_be_new: bool = False) -> None:
        self.folder, self._quiet = folder, quiet
        self.catalogue = Catalogue(folder, may_be_new)
        # Before any parts are listed: a commit leaves the journal only once its rows are in parts.
        self.commits, self.damaged = read_commits(folder, commit_files(folder))
        self.unmarked: set[str] = set()
        self._last_key: int | None = None
        self._chosen: dict[str, Chosen] = {}
        self._warn([*self.damaged.values(), *self.catalogue.damaged.values()])
        self.removals = np.empty((ROW + 1, 0), np.int64)  # rows of the list of videos
        parts, table = self._list_videos()
        self.keys: Ints = table[KEY].copy()
        self.footage: Ints = table[FOOTAGE].copy()
        # Those that are `readable` have had results. The others are only known.
        self.videos = _choose(parts, table, np.arange(len(self.keys)), len(self.keys))

    def _list_videos(self) -> tuple[list[Part], Ints]:
        if self.catalogue.version == 1:
            parts, table = self.videos_in_frames()
        else:
            parts, table = self.rows(VIDEOS)
            if (removes := table[PROVENANCE] == REMOVAL).any():
                self.removals = newest(table[:, removes], _never)
                table = table[:, ~removes & ~self.is_removed(table)]
        return parts, newest(table, lambda rows: rows[DIGEST] == EMPTY)

    def videos_in_frames(self) -> tuple[list[Part], Ints]:
        """The rows of `frames` as rows of the list of videos, which their notes can stand for."""
        parts, table = self.rows(FRAMES)
        noted = np.array([NOTES in part.documents for part in parts], bool)
        table[PROVENANCE] = 0
        return parts, table if noted.all() else table[:, noted[table[PART]]]

    def _warn(self, errors: Iterable[DamageError]) -> None:
        for error in [] if self._quiet else errors:
            warnings.warn(f"Videos may be left out: {error}", stacklevel=2)

    def sample(self, count: int) -> Snapshot:
        """The first videos only. Keys are hashes, so that is a random sample."""
        if count >= len(self.keys):
            return self
        sample = copy(self)
        sample.keys, sample.footage = self.keys[:count], self.footage[:count]
        columns: list[Any] = [column[:count] for column in self.videos[1:]]
        sample.videos, sample._chosen = Chosen(self.videos.parts, *columns), {}
        sample._last_key = int(sample.keys[-1])
        return sample

    def with_specs(self, specs: Iterable[StageSpec]) -> Snapshot:
        """What the store would show if it had these stages."""
        other = copy(self)
        other.catalogue = self.catalogue.with_specs(specs)
        return other

    def with_footage(self, videos: Ints, footage: Ints) -> Snapshot:
        """What the store would show if these videos were located with this footage."""
        other = copy(self)
        other.footage, digest, other._chosen = self.footage.copy(), self.videos.digest.copy(), {}
        other.footage[videos], digest[videos] = footage, 1
        other.videos = self.videos._replace(digest=digest)
        return other

    def lineages(self, stage: str) -> list[str]:
        """The names of all lineages of which a stage has parts."""
        recent = [p.lineage for commit in self.commits for p in commit.parts if p.stage == stage]
        return sorted({*recent, *map(lineage_of, part_paths(self.folder, stage))})

    def lineage(self, stage: str) -> str | None:
        found = self.catalogue.stages.get(stage)
        return OWN_LINEAGE if stage in (VIDEOS, FAILURES) else found and found.name

    def rows(self, stage: str, lineage: str | None = None) -> tuple[list[Part], Ints]:
        """The parts of a stage's present lineage, or of another, and all their rows.

        The table has the columns of HEAD, then PART and ROW. Removed videos are in it.
        """
        lineage = lineage or self.lineage(stage)
        found = self._load(stage, lineage) if lineage else []
        last = self._last_key
        kept = [slice(None) if last is None else head[KEY] <= last for _, head in found]
        numbers = [np.arange(part.rows)[rows] for (part, _), rows in zip(found, kept, strict=True)]
        table, start = np.empty((ROW + 1, sum(map(len, numbers))), np.int64), 0
        for number, (_, head) in enumerate(found):
            block = table[:, start : (start := start + len(numbers[number]))]
            block[:PART], block[PART], block[ROW] = head[:, kept[number]], number, numbers[number]
        return [part for part, _ in found], table

    def _load(self, stage: str, lineage: str) -> list[tuple[Part, Ints]]:
        recent, damaged = [], {}
        for part in (part for commit in self.commits for part in commit.parts):
            if (part.stage, part.lineage) == (stage, lineage):
                try:
                    with suppress(FileNotFoundError):  # folded, so it is among the parts
                        recent.append((part, part.head()))
                except DamageError as error:
                    damaged[file_of(part)] = error
        listing = list_parts(self.folder, stage, lineage, self.catalogue.specs.get(stage))
        self._warn((damaged := damaged | listing.damaged).values())
        self.damaged |= damaged
        self.unmarked.update(listing.unmarked)
        # Of two copies of a row, every process must take the one in the later part.
        return sorted(recent + listing.parts, key=lambda found: found[0].name)

    def is_removed(self, table: Ints) -> Flags:
        """Rows whose run began before their video was removed."""
        removal = positions(self.removals[KEY], table[KEY])
        return np.asarray((removal >= 0) & (table[RUN] < np.append(self.removals[RUN], 0)[removal]))

    def was_removed(self, id: str) -> bool:
        return hash64(id) in self.removals[KEY]

    def candidates(self, stage: str, lineage: str | None = None) -> tuple[list[Part], Ints]:
        """A stage's parts, and its `newest` rows whether or not they count."""
        parts, table = self.rows(stage, lineage)
        if self.removals.size:
            table = table[:, ~self.is_removed(table)]

        def cut_short(rivals: Ints) -> Flags:
            """Rows of format 1 whose commit never got to the `frames` that came with them."""
            flags = np.zeros(rivals.shape[1], bool)
            for number in (
                np.unique(rivals[PART]).tolist() if stage not in (FRAMES, FAILURES) else ()
            ):
                if isinstance(part := parts[number], Part1):
                    here = rivals[PART] == number
                    flags[here] = part.came_with_frames()[rivals[ROW, here]]
            if flags.any():
                times = np.append(self.chosen(FRAMES).time, 0)[positions(self.keys, rivals[KEY])]
                flags &= rivals[TIME] != times
            return flags

        return parts, newest(table, cut_short)

    def find(self, id: str) -> int:
        """A video's number, or -1."""
        key = hash64(id)
        video = int(self.keys.searchsorted(key))
        return video if video < len(self.keys) and self.keys[video] == key else -1

    def videos_of(self, stage: str, table: Ints) -> Ints:
        """The video for which each of a stage's candidates counts, or -1."""
        videos = positions(self.keys, table[KEY])
        if not len(self.keys):
            return videos
        inputs = [self.chosen(name) for name in self.catalogue.row_inputs(stage)]
        whole = np.all([chosen.readable for chosen in [self.videos, *inputs]], axis=0)
        provenance = provenance_of(self.footage, [chosen.digest for chosen in inputs])
        return np.where(whole[videos] & (provenance[videos] == table[PROVENANCE]), videos, -1)

    def chosen(self, stage: str) -> Chosen:
        if stage == VIDEOS:
            return self.videos
        if (lineage := self.lineage(stage) or "") not in self._chosen:
            parts, table = self.candidates(stage)
            videos = self.videos_of(stage, table) if parts else np.empty(0, np.int64)
            self._chosen[lineage] = _choose(parts, table, videos, len(self.keys))
        return self._chosen[lineage]

    def have(self, name: str) -> Flags:
        """The videos that have a stage, or an array by its full name."""
        stage, _, short = name.partition("/")
        if (lineage := self.catalogue.stages.get(stage)) and lineage.spec.shared:
            return self.videos.readable & (
                short in lineage.tables if short else bool(lineage.tables)
            )
        chosen = self.chosen(stage)
        holds = np.array([*(not short or short in part.arrays for part in chosen.parts), False])
        return np.asarray(holds[chosen.part] & chosen.readable)

    def gather(self, stage: str, values: Callable[[Part], Sequence[Any]]) -> list[Any]:
        """For each video, its row's entry in `values(part)`; None if it has no row."""
        chosen = self.chosen(stage)
        present = chosen.part >= 0 if stage == VIDEOS else chosen.readable
        used = np.flatnonzero(np.bincount(chosen.part[present]))
        flat: list[Any] = [None]
        starts = np.zeros(len(chosen.parts) + 1, np.int64)
        lists = self.folder.map(values, [chosen.parts[number] for number in used])
        for number, items in zip(used, lists, strict=True):
            starts[number] = len(flat)
            flat += items
        places = np.where(present, starts[chosen.part] + chosen.row, 0)
        return list(np.fromiter(flat, object, len(flat))[places].tolist())

    def files(self) -> Ints:
        """(len(FILES), videos): what is known of each video's files."""
        parts, files = self.videos.parts, np.zeros((len(FILES), len(self.keys)), np.int64)
        for number, videos in rows_by_part(self.videos.part, self.videos.row):
            files[:, videos] = files_of(parts[number])[:, self.videos.row[videos]]
        return files

    def standing_failures(self) -> tuple[list[Part], Ints]:
        """The parts of failures, and the rows of present stages that have not succeeded since."""
        parts, table = self.candidates(FAILURES)
        videos = positions(self.keys, table[KEY])
        standing = of_any_stage = table[PROVENANCE] == 0
        for stage, lineage in self.catalogue.stages.items():
            of_stage = table[PROVENANCE] == failure_provenance(lineage.name)
            standing = standing | of_stage
            if (cases := (of_stage | of_any_stage) & standing & (videos >= 0)).any():
                chosen, places = self.chosen(stage), videos[cases]
                later = chosen.time[places] > table[TIME, cases]
                standing[cases] = ~(later & chosen.readable[places])
        return parts, table[:, standing]

    def failures(self) -> list[Failure]:
        """By id, and then in the order in which they happened."""
        parts, table = self.standing_failures()
        table = table[:, table[DIGEST] != EMPTY]
        stages = {failure_provenance(e.name): stage for stage, e in self.catalogue.stages.items()}
        used = np.unique(table[PART]).tolist()
        loaded = self.folder.map(lambda number: (parts[number].ids(), parts[number].notes), used)
        texts = dict(zip(used, loaded, strict=True))
        rows = table[[PART, ROW, PROVENANCE]].T[np.argsort(table[TIME])].tolist()
        found = [
            Failure(texts[p][0][row], stages.get(b), texts[p][1][row][1]) for p, row, b in rows
        ]
        return sorted(found, key=lambda failure: failure.id)


def _never(rows: Ints) -> Flags:
    return np.zeros(rows.shape[1], bool)


def rows_by_part(parts: NDArray[np.integer], rows: NDArray[np.integer]) -> list[tuple[int, Ints]]:
    """Each part's number, with the places in `parts` that name it, in the order of their rows."""
    order = np.argsort(parts.astype(np.int64) << 32 | rows)
    runs = np.split(order, np.flatnonzero(np.diff(parts[order])) + 1) if len(order) else []
    return [(int(parts[places[0]]), places) for places in runs]


def _choose(parts: list[Part], table: Ints, videos: Ints, count: int) -> Chosen:
    def spread(column: int, absent: int, dtype: type) -> NDArray[Any]:
        out: NDArray[Any] = np.full(count + 1, absent, dtype)
        out[videos] = table[column]  # rows that count for no video land on the spare last place
        return out[:count]

    return Chosen(
        parts,
        spread(PART, -1, np.int32),
        spread(ROW, 0, np.int32),
        spread(TIME, 0, np.int64),
        spread(DIGEST, EMPTY, np.int64),
    )
