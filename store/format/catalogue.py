"""The store's recipe: which stages it has, with which settings, and which it had before."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import asdict, fields, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import DamageError, StoreError
from . import version1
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
from .parts import PART_NAME
from .spec import FRAMES, StageSpec

VERSION = 2
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,99}")  # of a stage or an array


class Lineage(NamedTuple):
    """A stage with one spec, computed from one lineage of each stage that it needs."""

    name: str  # a hash, which starts the name of each of its parts
    spec: StageSpec
    inputs: dict[str, str]
    tables: dict[str, Any]  # by short name: a layout and a checksum

    @classmethod
    def parse(cls, record: Mapping[str, Any]) -> Lineage:
        if "revision" not in record:
            record = {**record, **version1.spec_fields(record)}
        given = {f.name: record[f.name] for f in fields(StageSpec) if f.name in record}
        spec = replace(StageSpec(**given), needs=tuple(record["needs"]))
        return cls(record["lineage"], spec, record["inputs"], record.get("tables", {}))

    def record(self) -> dict[str, Any]:
        return asdict(self.spec) | {"lineage": self.name, "inputs": self.inputs}


def version_of(folder: Folder) -> int:
    """The format of the store in `folder`; 0 if there is none."""
    try:
        data = folder.read(METADATA)
    except FileNotFoundError:
        return 0
    try:
        attributes = json.loads(data).get("attributes", {})
        ours, version = attributes.get("format") == "vidgraph", attributes.get("version")
    except (ValueError, AttributeError):
        raise StoreError(f"{folder.place(METADATA)} is not the JSON of a Zarr group") from None
    if ours and version not in (1, VERSION):
        raise StoreError(
            f"{folder.url} has store format {version}, but this vidgraph reads formats up to "
            f"{VERSION}. Upgrade vidgraph."
        )
    return int(version) if ours else 0


def write_root(folder: Folder) -> None:
    folder.publish(METADATA, [group({"format": "vidgraph", "version": VERSION})])


def check_target(url: Url | Folder) -> bool:
    """True if a store is at `url`, False if one can be made there. Writes nothing."""
    folder = folder_at(url)
    # Listed first: a store that another process is making gets its root before anything else.
    entries = [name for name in folder.names("") if not name.startswith(TEMPORARY)]
    if version_of(folder):
        return True
    if entries:
        raise StoreError(
            f"{folder.url} is not a vidgraph store and is not empty (it holds {entries[0]!r}). "
            "Choose a new or empty folder."
        )
    return False


def in_order(needs: Mapping[str, Iterable[str]]) -> list[str]:
    """Stage names, each after those that it needs, `frames` first."""
    graph = {name: needs[name] for name in sorted(needs, key=lambda name: (name != FRAMES, name))}
    try:
        return [name for name in TopologicalSorter(graph).static_order() if name in needs]
    except CycleError as error:
        raise StoreError(f"stages need each other: {' -> '.join(error.args[1])}") from None


class Catalogue:
    """The stages of a store at one moment, each after its inputs.

    A stage's lineage follows from its spec and its inputs' lineages, so one write changes a stage
    and all that are computed from it. With `may_be_new`, an empty folder has no stages.
    """

    def __init__(self, folder: Folder, may_be_new: bool = False) -> None:
        self.folder = folder
        self.version = 0 if may_be_new and not check_target(folder) else version_of(folder)
        if not (self.version or may_be_new):
            found = "it has no vidgraph zarr.json" if folder.names("") else "there is nothing there"
            raise StoreError(f"{folder.url} is not a vidgraph store: {found}")
        self.damaged: dict[str, DamageError] = {}
        names = [name for name in folder.names("") if NAME.fullmatch(name)]
        # Every lineage that each stage has had, the latest first.
        self.history = {
            n: e for n, e in zip(names, folder.map(self._load, names), strict=True) if e
        }
        self.stages = self._resolve({name: past[0].spec for name, past in self.history.items()})

    def _load(self, name: str) -> list[Lineage]:
        try:
            try:
                record = read_sealed(self.folder, name)
            except FileNotFoundError:
                if not any(map(PART_NAME.fullmatch, self.folder.names(name))):
                    return []
                record = read_sealed(self.folder, name)  # parts come after it, so it must be there
        except FileNotFoundError:
            self.damaged[name] = DamageError(self.folder.place(f"{name}/{METADATA}"), "is missing")
        except DamageError as error:
            self.damaged[name] = error
        except StoreError as error:
            if not isinstance(error.__cause__, NotADirectoryError):  # a user's own file
                raise
        else:
            return [Lineage.parse(each) for each in [record, *record.get("earlier", [])]]
        return []

    def _resolve(self, specs: Mapping[str, StageSpec]) -> dict[str, Lineage]:
        stages: dict[str, Lineage] = {}
        for name in in_order({name: spec.needs for name, spec in specs.items()}):
            spec = specs[name]
            if stages.keys() >= set(spec.needs):  # else the record of an input is damaged
                inputs = {need: stages[need].name for need in spec.needs}
                past = (e for e in self.history.get(name, []) if e[1:3] == (spec, inputs))
                hashed = hex64(canonical([asdict(replace(spec, hints={}, paths={})), inputs]))
                stages[name] = next(past, Lineage(hashed, spec, inputs, {}))._replace(spec=spec)
        return stages

    @property
    def specs(self) -> dict[str, StageSpec]:
        return {name: lineage.spec for name, lineage in self.stages.items()}

    def with_specs(self, specs: Iterable[StageSpec]) -> Catalogue:
        """The catalogue as it would be if these stages were added, or replaced their namesakes."""
        proposed, given = copy(self), {spec.name: spec for spec in specs}
        latest = {name: past[0].spec for name, past in self.history.items()}
        proposed.stages = self._resolve(latest | given)
        for name, spec in given.items():
            if not NAME.fullmatch(name):
                raise StoreError(
                    f"{name!r} cannot name a stage: start with a letter, and use only letters, "
                    "digits, '_' and '-'"
                )
            if absent := [need for need in spec.needs if need not in proposed.stages]:
                raise StoreError(f"stage {name} needs {absent[0]}, which {self.folder.url} lacks")
        return proposed

    def row_inputs(self, stage: str) -> list[str]:
        """The inputs of a stage that have a row for each video."""
        return [name for name in self.stages[stage].spec.needs if not self.stages[name].spec.shared]

    def table(self, stage: str, name: str) -> NDArray[Any]:
        record = self.stages[stage].tables[name]
        layout = Layout.parse(record)
        out, file = np.empty(layout.shape, layout.dtype), f"{stage}/{name}/{layout.shard}"
        try:
            read_checked(self.folder, file, 0, as_bytes(out), record["checksum"])
        except FileNotFoundError:
            raise DamageError(self.folder.place(file), "is missing") from None
        return out

    def publish(self, lineage: Lineage, tables: Mapping[str, NDArray[Any]] | None = None) -> None:
        """Make a lineage its stage's latest. `tables`, by short name, replace its own."""
        stage = lineage.spec.name
        if tables:
            self.publish(lineage._replace(tables={}))  # the old ones are about to be overwritten
            lineage = lineage._replace(tables={})
        for name, value in (tables or {}).items():
            array = storable(name, value)
            layout = Layout(array.dtype.name, array.shape)
            lineage.tables[name] = {**layout._asdict(), "checksum": checksum(as_bytes(array))}
            for file in layout.files(f"{stage}/{name}", [as_bytes(array)]):
                self.folder.publish(*file)
        earlier = [e.record() for e in self.history.get(stage, []) if e.name != lineage.name]
        record = lineage.record() | {"tables": lineage.tables, "earlier": earlier}
        # Through JSON first, so that keys sort as they will when the checksum is checked.
        self.folder.publish(f"{stage}/{METADATA}", [sealed_group(json.loads(canonical(record)))])


def split_name(name: str) -> tuple[str, str]:
    """The stage and the short name in an array's full name."""
    stage, _, short = name.partition("/")
    if not (NAME.fullmatch(stage) and NAME.fullmatch(short)):
        raise StoreError(f"{name!r} is not the name of an array, such as 'objects/boxes'")
    return stage, short
