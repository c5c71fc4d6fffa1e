"""From a recipe and its overrides to validated stages."""

import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from ...store.format.spec import StageSpec
from ..errors import RecipeError
from ..stage import Precision, Stage
from ..stages.table import STAGES

Stages = dict[str, Stage[Any]]  # by name, in running order

BUILT_IN = Path(__file__).parents[2] / "manifests" / "recipes"


def load_recipe(
    recipe: str | PathLike[str] = "default",
    settings: Mapping[str, Any] | None = None,
    only: str | Collection[str] = (),
) -> Stages:
    """The stages that the recipe, the settings or `only` name, and those that they need."""
    tables = _read(recipe)
    _override(tables, settings or {})
    precision = tables.pop("precision", "auto")
    if precision not in get_args(Precision):
        raise RecipeError(f"precision: {_unknown(precision, get_args(Precision))}")
    built = {name: _build(name, table, precision) for name, table in tables.items()}
    return _closed(["frames", *(stage_names(only) or tables)], built, precision)


def with_stored(stages: Stages, stored: Mapping[str, StageSpec], redo: Collection[str]) -> Stages:
    """Add the store's stages that are computed from those to `redo`, lest they be dropped."""
    precision, affected = stages["frames"].precision, set(redo)
    for _ in stored:
        affected |= {name for name, spec in stored.items() if affected.intersection(spec.inputs)}
    if not (more := (affected - set(redo)) - stages.keys()):
        return stages
    built = {
        name: _build(name, {k: v for k, v in spec.settings.items() if k != "precision"}, precision)
        for name, spec in stored.items()
        if not spec.imported
    }
    return _closed([*stages, *more], built | stages, precision)


def _closed(names: list[str], built: Stages, precision: Precision) -> Stages:
    chosen: Stages = {}
    while names:
        name = names.pop()
        if name not in chosen:
            chosen[name] = built.get(name) or _build(name, {}, precision)
            names += chosen[name].upstream
    kinds = list(STAGES)
    return {name: chosen[name] for name in sorted(chosen, key=lambda n: (kinds.index(_kind(n)), n))}


def stage_names(names: str | Collection[str]) -> list[str]:
    words = names.split(",") if isinstance(names, str) else names
    return [word.strip() for word in words if word.strip()]


def with_dependents(stages: Stages, names: Iterable[str]) -> tuple[str, ...]:
    """`names` and every stage computed from them, in running order."""
    found = set(names)
    for name, stage in stages.items():
        if found.intersection(stage.upstream):
            found.add(name)
    return tuple(name for name in stages if name in found)


def _read(recipe: str | PathLike[str]) -> dict[str, Any]:
    built_in = {file.stem: file for file in BUILT_IN.glob("*.toml")}
    file = built_in.get(str(recipe), Path(recipe))
    if not file.is_file():
        raise RecipeError(f"no such recipe file, and the name {_unknown(recipe, built_in)}")
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise RecipeError(f"{file} is not valid TOML: {error}") from error


def _override(tables: dict[str, Any], settings: Mapping[str, Any]) -> None:
    for key, value in settings.items():
        name, dot, field = key.partition(".")
        if key == "precision":
            tables[key] = value
        elif dot and isinstance(tables.setdefault(name, {}), dict):
            alternatives = STAGES[_kind(name)].schema.alternatives
            for other in alternatives if field in alternatives else ():
                if f"{name}.{other}" not in settings:
                    tables[name].pop(other, None)
            tables[name][field] = str(value) if isinstance(value, PathLike) else value
            if value is None and field in STAGES[_kind(name)].schema.model_fields:
                del tables[name][field]  # back to the stage's default
        else:
            raise RecipeError(f"the setting {_unknown(key, _every_key())}")


def _every_key() -> list[str]:
    fields = (f"{kind}.{key}" for kind in STAGES for key in STAGES[kind].schema.model_fields)
    return ["precision", *fields]


def _kind(name: str) -> str:
    """`appearance_vgg` is a second stage of the kind `appearance`."""
    match = re.fullmatch(r"([a-z]+)(_[a-z0-9_]+)?", name)
    if not match or match[1] not in STAGES or (match[2] and not STAGES[match[1]].repeatable):
        raise RecipeError(f"the stage {_unknown(name, [*STAGES, 'precision'])}")
    return match[1]


def _build(name: str, table: Any, precision: Precision) -> Stage[Any]:
    kind = STAGES[_kind(name)]
    try:
        return kind(name, kind.schema.model_validate(table), precision)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join([name, *map(str, problem["loc"])])
            if problem["type"] == "extra_forbidden":
                valid = [f"{name}.{field}" for field in kind.schema.model_fields]
                problems.append(f"the setting {_unknown(key, valid)}")
            else:
                cause = problem["msg"].removeprefix("Value error, ")
                problems.append(f"{key} = {problem['input']!r}: {cause}")
        raise RecipeError("\n".join(problems)) from None


def _unknown(word: object, valid: Collection[str]) -> str:
    nearest = get_close_matches(str(word).lower(), valid, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    return f"{str(word)!r} is unknown.{hint} Choices: {', '.join(sorted(valid)) or 'none'}."
