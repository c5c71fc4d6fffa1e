"""Holding the stages of a run against the store's recipe."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...extractors.errors import ModelError
from ...extractors.runtime.weights import digest
from ...store.format.snapshot import Snapshot
from ...store.format.spec import StageSpec, differences
from ...store.maintenance.summary import format_bytes
from ..errors import RecipeError, about, cause_of
from ..stage import Stage
from ..stages.table import STAGES
from .recipe import Stages, recorded_settings, with_defaults
from .substitutes import lacking_weights

_OTHER_SETTINGS = (
    "the store was made with other settings:",
    "Leave out --recipe and --set to use the store's own, write to another store",
)
_EARLIER_VERSION = (
    "an earlier version made some of the store's stages, and new results would not match them:",
    "Write to another store",
)


def digests(stage: Stage) -> dict[str, str]:
    """SHA-256 of each of a stage's files, by the setting that names it."""
    try:
        return {key: digest(file) for key, file in stage.files().items()}
    except Exception as error:  # also from a user's code
        raise about(stage.name, cause_of(error)) from error


def _bare_spec(stage: Stage) -> StageSpec:
    """Without what only its files can tell."""
    return StageSpec(
        stage.name,
        recorded_settings(stage),
        needs=stage.upstream,
        revision=stage.revision,
        shared=stage.is_shared,
        hints=stage.hints(),
    )


def _paths(spec: StageSpec) -> dict[str, str]:
    named = {key: spec.settings.get(key) for key in spec.weights}
    files = {key: Path(name).expanduser() for key, name in named.items() if isinstance(name, str)}
    return {key: str(file.absolute()) for key, file in files.items() if file.exists()}


def with_dependents(specs: Mapping[str, StageSpec], names: Collection[str]) -> list[str]:
    """`names` and every stage computed from them, in the order of `specs`."""
    found = set(names)
    for name, spec in specs.items():
        if found.intersection(spec.needs):
            found.add(name)
    return [name for name in specs if name in found]


class Comparison:
    """The spec that each stage of a run has in the store, had there before, or would get.

    It raises if a stage that holds results would change without being among those to `redo`.
    Without `fetch`, no weights are looked at, and new specs are incomplete.
    """

    def __init__(
        self, stages: Stages, snapshot: Snapshot, redo: Collection[str], fetch: bool = True
    ) -> None:
        self._stages, self._snapshot, self._fetch = stages, snapshot, fetch
        self._stored = stored = snapshot.catalogue.specs
        self._allowed = set(with_dependents(stored, redo))
        self.unavailable: dict[str, Any] = {}  # no obstacle unless the stage has work
        self.specs: dict[str, StageSpec] = {}
        self.new: set[str] = set()  # specs that the store has never had
        lines: dict[str, list[str]] = {}
        outdated: dict[str, list[str]] = {}  # of ours, and changed by an upgrade alone
        for name, stage in stages.items():
            if name in stored and stored[name].imported:
                raise RecipeError(f"the store's stage {name} was imported, and cannot be extracted")
            wanted = self.specs[name] = self._find(stage)
            if self._is_protected(name) and wanted != stored[name]:
                found = differences(
                    with_defaults(stored[name], stage), with_defaults(wanted, stage)
                )
                is_revision = [key for key, _, _ in found] == [f"the revision of {name}"]
                is_upgrade = is_revision and type(stage) in STAGES.values()
                (outdated if is_upgrade else lines)[name] = [
                    f"{key} is {old} in the store and {new} now" for key, old, new in found
                ]
        if lines:
            raise RecipeError(self._refusal(outdated | lines, _OTHER_SETTINGS))
        if outdated:
            refusal = RecipeError(self._refusal(outdated, _EARLIER_VERSION))
            for name in outdated:
                self.specs[name], self.unavailable[name] = stored[name], refusal
                self.new.discard(name)
        if missing := {n: error for n, error in self.unavailable.items() if n in self.new}:
            raise lacking_weights(stages, missing)
        for name in self.new if fetch else ():
            self.specs[name] = replace(self.specs[name], vocabulary=stages[name].vocabulary())

    def _is_protected(self, name: str) -> bool:
        held = name in self._stored and name not in self._allowed
        return held and bool(self._snapshot.have(name).any())

    def _find(self, stage: Stage) -> StageSpec:
        spec = _bare_spec(stage)
        history = [past.spec for past in self._snapshot.catalogue.history.get(stage.name, [])]
        if self._fetch and not self._is_refused_anyway(stage, spec):
            try:
                spec = replace(spec, weights=digests(stage))
                spec = replace(spec, paths=_paths(spec))
            except ModelError as error:
                self.unavailable[stage.name] = error
        for past in history:
            if not past.imported and not differences(with_defaults(past, stage), spec):
                return replace(past, paths=spec.paths or past.paths)
        self.new.add(stage.name)
        return spec

    def _is_refused_anyway(self, stage: Stage, spec: StageSpec) -> bool:
        """Whether a setting differs that names no file, so that no weights need be downloaded."""
        if not self._is_protected(stage.name):
            return False
        old = with_defaults(self._stored[stage.name], stage)
        return any(
            value != old.settings.get(key)
            and key not in old.weights
            and not Path(str(value)).is_dir()
            for key, value in spec.settings.items()
        )

    def _refusal(self, lines: Mapping[str, list[str]], words: tuple[str, str]) -> str:
        before, after = self._snapshot, self._snapshot.with_specs(self.specs.values())
        costs = []
        for name, spec in before.catalogue.specs.items():
            if before.lineage(name) == after.lineage(name) or spec.shared:
                continue
            had = before.have(name)
            count = int((had & ~after.have(name)).sum())
            size = (
                sum(part.nbytes for part in before.chosen(name).parts)
                * count
                / max(1, int(had.sum()))
            )
            reads = name in self._stages and self._stages[name].decodes
            how = (
                "to import again"
                if spec.imported
                else "from their files"
                if reads
                else "from stored arrays"
            )
            cost = f"{count:,} videos {how}, about {format_bytes(size)}"
            costs.append(f"{name}: {cost if count else 'nothing to compute'}")
        listed = dict.fromkeys(line for own in lines.values() for line in own)
        return "\n  ".join([words[0], *listed]) + "\n  ".join(
            [
                f"\n{words[1]}, or pass --redo {','.join(lines)}. A redo can be undone, and would "
                "compute:",
                *costs,
            ]
        )
