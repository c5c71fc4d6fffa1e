"""Which stages a store has, and declaring them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import DamageError, StoreError
from .encoding import (
    METADATA,
    Layout,
    as_bytes,
    canonical,
    checksum,
    group,
    hex64,
    read_checked,
    read_sealed,
    sealed_group,
    storable,
)
from .files import TEMPORARY, Folder, Url, folder_at
from .parts import PART_NAME, discard
from .spec import FRAMES, StageSpec

VERSION = 1
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,99}")  # of a stage or an array
FAILURES = "_failures"
FAILURES_EDITION = "0" * 16


class Declared(NamedTuple):
    """A stage as the store has it."""

    spec: StageSpec
    inputs: dict[str, str]  # the edition of each stage that it is computed from
    tables: dict[str, Any]  # by short name: dtype, shape, checksum

    @property
    def edition(self) -> str:
        """A hash of the spec and of the inputs' editions. It starts the name of each part."""
        return hex64(canonical([asdict(self.spec), self.inputs]))


def _is_store(folder: Folder) -> bool:
    try:
        data = folder.read(METADATA)
    except FileNotFoundError:
        return False
    try:
        attributes = json.loads(data).get("attributes", {})
        ours, version = attributes.get("format") == "vidgraph", attributes.get("version")
    except (ValueError, AttributeError):
        raise StoreError(f"{folder.place(METADATA)} is not the JSON of a Zarr group") from None
    if ours and version != VERSION:
        raise StoreError(
            f"{folder.url} has store format {version}, but this vidgraph reads format {VERSION}. "
            "Upgrade vidgraph."
        )
    return bool(ours)


def check_target(url: Url) -> bool:
    """True if a store is at `url`, False if one can be made there. Writes nothing."""
    folder = folder_at(url)
    # Listed first: a store that another process is making gets its root before anything else.
    entries = [name for name in folder.names("") if not name.startswith(TEMPORARY)]
    if _is_store(folder):
        return True
    if entries:
        raise StoreError(
            f"{folder.url} is not a vidgraph store and is not empty (it holds {entries[0]!r}). "
            "Choose a new or empty folder."
        )
    return False


def _in_order(specs: Mapping[str, StageSpec]) -> list[str]:
    """Stage names, each after its inputs, `frames` first."""
    graph = {name: specs[name].inputs for name in sorted(specs, key=lambda n: (n != FRAMES, n))}
    return [name for name in TopologicalSorter(graph).static_order() if name in specs]


class Catalogue:
    """The stages of a store at one moment, each after its inputs.

    A stage whose input has been replaced is left out, so replacing is one atomic write.
    """

    def __init__(self, folder: Folder) -> None:
        if not _is_store(folder):
            found = "it has no vidgraph zarr.json" if folder.names("") else "there is nothing there"
            raise StoreError(f"{folder.url} is not a vidgraph store: {found}")
        self.folder = folder
        self.damaged: dict[str, DamageError] = {}
        names = [name for name in folder.names("") if NAME.fullmatch(name)]
        found_stages = {stage.spec.name: stage for stage in folder.map(self._load, names) if stage}
        self.groups = list(found_stages)  # with those that are left out
        self.stages: dict[str, Declared] = {}
        self.editions: dict[str, str] = {}
        for name in _in_order({name: stage.spec for name, stage in found_stages.items()}):
            stage = found_stages[name]
            if stage.inputs.items() <= self.editions.items():
                self.stages[name], self.editions[name] = stage, stage.edition

    def _load(self, name: str) -> Declared | None:
        try:
            try:
                record = read_sealed(self.folder, name)
            except FileNotFoundError:
                if not any(map(PART_NAME.fullmatch, self.folder.names(name))):
                    return None
                record = read_sealed(self.folder, name)  # parts come after it, so it must be there
        except FileNotFoundError:
            self.damaged[name] = DamageError(self.folder.place(f"{name}/{METADATA}"), "is missing")
        except DamageError as error:
            self.damaged[name] = error
        except StoreError as error:
            if not isinstance(error.__cause__, NotADirectoryError):  # a user's own file
                raise
        else:
            fields = {key: record[key] for key in ("settings", "weights", "vocabulary", "imported")}
            spec = StageSpec(name, needs=tuple(record["needs"]), **fields)
            return Declared(spec, record["inputs"], record["tables"])
        return None

    def row_inputs(self, stage: str) -> list[str]:
        """The inputs of a stage that have a row for each video."""
        return [name for name in self.stages[stage].spec.inputs if not self.stages[name].tables]

    def table(self, stage: str, name: str) -> NDArray[Any]:
        record = self.stages[stage].tables[name]
        layout = Layout.parse(record)
        out, file = np.empty(layout.shape, layout.dtype), f"{stage}/{name}/{layout.shard}"
        try:
            read_checked(self.folder, file, 0, as_bytes(out), record["checksum"])
        except FileNotFoundError:
            raise DamageError(self.folder.place(file), "is missing") from None
        return out


def split_name(name: str) -> tuple[str, str]:
    """The stage and the short name in an array's full name."""
    stage, _, short = name.partition("/")
    if not (NAME.fullmatch(stage) and NAME.fullmatch(short)):
        raise StoreError(f"{name!r} is not the name of an array, such as 'objects/boxes'")
    return stage, short


def declare(
    url: Url, specs: Sequence[StageSpec], tables: Mapping[str, NDArray[Any]] | None = None
) -> None:
    """Make the store and its stages. Many processes may do so at once.

    A stage that is there with another spec is replaced: its arrays and those of its dependents
    are deleted. `tables` belong to the store, by full name; their stages have no per-video arrays.
    """
    for spec in specs:
        if not NAME.fullmatch(spec.name):
            raise StoreError(
                f"{spec.name!r} cannot name a stage: start with a letter, and use only letters, "
                "digits, '_' and '-'"
            )
    wanted = {spec.name: spec for spec in specs}
    try:
        order = _in_order(wanted)
    except CycleError as error:
        raise StoreError(f"stages need each other: {' -> '.join(error.args[1])}") from None
    folder = folder_at(url)
    if not check_target(url):
        folder.publish(METADATA, [group({"format": "vidgraph", "version": VERSION})])
    catalogue, replaced = Catalogue(folder), False
    for name in order:
        spec = wanted[name]
        if absent := [need for need in spec.inputs if need not in catalogue.stages]:
            raise StoreError(f"stage {name} needs {absent[0]}, which {folder.url} does not have")
        stage = Declared(spec, {need: catalogue.editions[need] for need in spec.inputs}, {})
        if catalogue.editions.get(name) != stage.edition:
            replaced |= name in catalogue.groups
            _publish_stage(folder, stage, tables or {})
            catalogue = Catalogue(folder)
    if replaced:
        drop_replaced(folder)


def _publish_stage(folder: Folder, stage: Declared, tables: Mapping[str, NDArray[Any]]) -> None:
    records = {}
    for name, value in tables.items():
        owner, short = split_name(name)
        if owner == stage.spec.name:
            array = storable(name, value)
            layout = Layout(array.dtype.name, array.shape)
            records[short] = {**layout._asdict(), "checksum": checksum(as_bytes(array))}
            for file, pieces in layout.files(name, [as_bytes(array)]):
                folder.publish(file, pieces)
    record = asdict(stage.spec) | {
        "version": VERSION,
        "edition": stage.edition,
        "inputs": stage.inputs,
        "tables": records,
    }
    # Through JSON first, so that keys sort as they will when the checksum is checked.
    folder.publish(f"{stage.spec.name}/{METADATA}", [sealed_group(json.loads(canonical(record)))])


def drop_replaced(folder: Folder) -> int:
    """Delete the parts of editions that are no longer the store's. Returns how many."""
    # Listed before the editions are read, so that a part of a newer edition is never among them.
    listed = {stage: folder.names(stage) for stage in Catalogue(folder).groups}
    catalogue = Catalogue(folder)
    if catalogue.damaged:  # its dependents look replaced, but come back with it
        return 0
    paths = [
        f"{stage}/{name}"
        for stage, names in listed.items()
        for name in names
        if PART_NAME.fullmatch(name) and name.split("-")[0] != catalogue.editions.get(stage)
    ]
    folder.map(lambda path: discard(folder, path), paths)
    return len(paths)
