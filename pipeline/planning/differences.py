"""Holding a recipe against what a store was made with."""

from collections.abc import Collection, Mapping
from typing import Any

from ...store.format.spec import StageSpec
from ..errors import RecipeError
from ..stage import Stage
from .recipe import Stages

Digests = Mapping[str, dict[str, str]]  # by stage, then by setting; a stage may be left out


def recorded_settings(stage: Stage[Any]) -> dict[str, Any]:
    precision = {"precision": stage.precision} if stage.has_network else {}
    return stage.settings.model_dump(mode="json") | precision


def differences(stage: Stage[Any], digests: dict[str, str] | None, stored: StageSpec) -> list[str]:
    """What differs from the store, a line a key. Weights are told apart by content, not by path.

    Without `digests`, only settings are compared.
    """
    lines = []
    for key, value in recorded_settings(stage).items():
        name = key if key == "precision" else f"{stage.name}.{key}"
        same_file = digests and key in digests and digests[key] == stored.weights.get(key)
        if value != stored.settings.get(key) and not same_file:
            lines.append(f"{name} is {stored.settings.get(key)!r} in the store and {value!r} now")
    if not lines and digests is not None:
        lines = [
            f"{stage.name}.{key} names other weights than those that the store was made with"
            for key in sorted({key for key, _ in digests.items() ^ stored.weights.items()})
        ]
    return lines


def changed_stages(
    stages: Stages, digests: Digests, stored: Mapping[str, StageSpec], allowed: Collection[str]
) -> set[str]:
    """The stored stages that the recipe would replace. Refuses any that are not `allowed`."""
    changes = {
        name: lines
        for name, stage in stages.items()
        if name in stored and (lines := differences(stage, digests.get(name), stored[name]))
    }
    refused = [name for name in changes if name not in allowed]
    if refused:
        lines = list(dict.fromkeys(line for name in refused for line in changes[name]))
        raise RecipeError(
            "the store was made with other settings:\n  " + "\n  ".join(lines) + "\n"
            f"Use the store's settings, write to another store, or pass --redo {','.join(refused)}"
            " to replace what is stored, and the stages computed from it."
        )
    return set(changes)


def new_spec(stage: Stage[Any], digests: dict[str, str]) -> StageSpec:
    settings = recorded_settings(stage)
    return StageSpec(stage.name, settings, digests, stage.upstream, stage.vocabulary())
