"""Finding a stage's parts while others add, merge and move them."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from ..errors import DamageError
from .encoding import METADATA, read_sealed
from .files import Folder
from .journal import COMMIT_NAME, commit_files
from .parts import INDEX, PART_NAME, RECEIPT, REPLACED, Ints, Part
from .spec import StageSpec
from .version1 import Part1


def groups_of(stage: str) -> list[str]:
    """Where a stage's parts lie. Listed in this order, one that is brought back is not missed."""
    return [stage] if stage.startswith("_") else [f"{REPLACED}/{stage}", stage]


def part_paths(folder: Folder, stage: str, lineage: str = "") -> list[str]:
    return [
        f"{group}/{name}"
        for group in groups_of(stage)
        for name in folder.names(group)
        if name.startswith(lineage) and PART_NAME.fullmatch(name)
    ]


def lineage_of(path: str) -> str:
    return path.rpartition("/")[2].split("-")[0]


def time_of(path: str) -> int:
    """Of a part or a commit: no row in it is later."""
    return int(path.split("-")[-2] if PART_NAME.search(path) else COMMIT_NAME.findall(path)[0][0])


def committed_so_far(folder: Folder, stages: Iterable[str]) -> set[str]:
    """The paths of the journal's files and of the stages' parts."""
    found = set(commit_files(folder))
    return found.union(*folder.map(lambda stage: part_paths(folder, stage), list(stages)))


class Clock:
    """Nanoseconds, later than every row of `stages` however wrong this machine's clock is."""

    def __init__(self, folder: Folder, stages: Iterable[str]) -> None:
        self.latest = max(map(time_of, committed_so_far(folder, stages)), default=0)

    def tick(self) -> int:
        self.latest = max(self.latest + 1, time.time_ns())
        return self.latest


class Listing(NamedTuple):
    """The parts of one lineage of a stage."""

    parts: list[tuple[Part, Ints]]  # each with its head
    damaged: dict[str, DamageError]  # by path
    unmarked: list[str]  # being written, being removed, or left by a kill


def open_part(folder: Folder, path: str, spec: StageSpec | None) -> Part:
    marker = read_sealed(folder, path)
    return Part(folder, path, marker) if "blocks" in marker else Part1(folder, path, marker, spec)


def _lost_marker(folder: Folder, path: str) -> bool:
    files = {file.removeprefix(f"{path}/") for file in folder.sizes(path)}
    return METADATA not in files and {RECEIPT, f"{INDEX}/{METADATA}"} <= files


def list_parts(folder: Folder, stage: str, lineage: str, spec: StageSpec | None) -> Listing:
    def load(path: str) -> tuple[Part, Ints] | DamageError | None:
        try:
            part = open_part(folder, path, spec)
            return part, part.head()
        except FileNotFoundError:
            # Twice, because a listing may straddle a commit or a removal.
            lost = _lost_marker(folder, path) and _lost_marker(folder, path)
            return DamageError(folder.place(f"{path}/{METADATA}"), "is missing") if lost else None
        except DamageError as error:
            return error

    found: dict[str, tuple[Part, Ints] | DamageError | None] = {}
    # A part without a marker may just have been merged into one that we did not see, or saw
    # unfinished. That one was committed first, so another look finds it.
    for _ in range(4):
        paths = [path for path in part_paths(folder, stage, lineage) if not found.get(path)]
        loaded = dict(zip(paths, folder.map(load, paths), strict=True))
        settled = all(result or path in found for path, result in loaded.items())
        found |= loaded
        if settled:
            break
    return Listing(
        [result for _, result in sorted(found.items()) if isinstance(result, tuple)],
        {path: result for path, result in found.items() if isinstance(result, DamageError)},
        [path for path, result in loaded.items() if result is None],
    )
