"""From a recipe and its overrides to validated stages."""

import re
import tomllib
from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import replace
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from ...store.format.spec import FRAMES, StageSpec
from ..errors import RecipeError
from ..stage import Precision, Stage
from ..stages.table import STAGES

Stages = dict[str, Stage[Any]]  # by name, in running order

BUILT_IN = Path(__file__).parents[2] / "manifests" / "recipes"


class Recipe(NamedTuple):
    """The stages that a run was asked for, and the store's others."""

    stages: Stages
    asked: list[str]
    unloadable: dict[str, RecipeError]  # of the store; no obstacle unless they have work

    def among(self, names: Collection[str]) -> Stages:
        return {name: stage for name, stage in self.stages.items() if name in names}


def load_recipe(
    recipe: str | PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    only: str | Collection[str] = (),
    stored: Mapping[str, StageSpec] | None = None,
    inherit: bool = True,
) -> Recipe:
    """Ask for the stages that the recipe, the settings or `only` name, and those that they need.

    Without a recipe, it is that of the `stored` stages or, if there are none, the default.
    """
    settings = settings or {}
    own = {name: _table_of(spec) for name, spec in (stored or {}).items() if not spec.imported}
    precisions = {
        name: table.pop("precision") for name, table in own.items() if "precision" in table
    }
    inherits = inherit and recipe is None and bool(own)
    tables = deepcopy(own) if inherits else _read(recipe or "default")
    _override(tables, settings)
    precision = tables.pop("precision", None)
    if precision not in (None, *get_args(Precision)):
        raise RecipeError(f"precision: {_unknown(precision, get_args(Precision))}")
    usual = next(iter(precisions.values()), "auto") if inherits else "auto"
    stages: Stages = {}
    unloadable = {}

    def add(name: str, table: Any, precision: Any, is_stored: bool) -> None:
        try:
            stages[name] = _build(name, table, precision)
        except RecipeError as error:
            if not is_stored:
                raise
            unloadable[name] = error

    def add_asked(name: str) -> None:
        inherited = precisions.get(name, usual) if inherits else usual
        is_stored = inherits and name in own and tables[name] == own[name]
        add(name, tables.get(name, {}), precision or inherited, is_stored)

    for name in tables:
        add_asked(name)
    asked, waiting = set(), [FRAMES, *(stage_names(only) or tables)]
    while waiting:
        if (name := waiting.pop()) not in asked:
            asked.add(name)
            if name not in tables:
                add_asked(name)
            waiting += stages[name].upstream if name in stages else ()
    stages = {name: stage for name, stage in stages.items() if name in asked}
    for name in own.keys() - asked:
        add(name, own[name], precisions.get(name, "auto"), True)
    order = _in_order(stages)
    return Recipe(
        {name: stages[name] for name in order},
        [*filter(asked.__contains__, order), *(asked - stages.keys())],
        unloadable,
    )


def _in_order(stages: Stages) -> list[str]:
    kinds = list(STAGES)
    return sorted(stages, key=lambda name: (kinds.index(_kind(name)), name))


def _table_of(spec: StageSpec) -> dict[str, Any]:
    return spec.settings | {key: path for key, path in spec.paths.items() if Path(path).exists()}


def with_defaults(spec: StageSpec, stage: Stage[Any] | None = None) -> StageSpec:
    """A setting that was added after a store was made counts as its default there."""
    kind = type(stage) if stage else STAGES.get(spec.name.partition("_")[0])
    if kind is None or spec.imported:
        return spec
    fields = kind.Settings.model_fields.items()
    defaults = {
        k: f.get_default(call_default_factory=True) for k, f in fields if not f.is_required()
    }
    return replace(spec, settings=to_jsonable_python(defaults) | spec.settings)


def stage_names(names: str | Collection[str]) -> list[str]:
    words = names.split(",") if isinstance(names, str) else names
    return [word.strip() for word in words if word.strip()]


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
            alternatives = STAGES[_kind(name)].Settings.alternatives
            for other in alternatives if field in alternatives else ():
                if f"{name}.{other}" not in settings:
                    tables[name].pop(other, None)
            tables[name][field] = str(value) if isinstance(value, PathLike) else value
            if value is None and field in STAGES[_kind(name)].Settings.model_fields:
                del tables[name][field]  # back to the stage's default
        else:
            raise RecipeError(f"the setting {_unknown(key, _every_key())}")


def _every_key() -> list[str]:
    fields = (f"{kind}.{key}" for kind in STAGES for key in STAGES[kind].Settings.model_fields)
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
        return kind(name, kind.Settings.model_validate(table), precision)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join([name, *map(str, problem["loc"])])
            if problem["type"] == "extra_forbidden":
                valid = [f"{name}.{field}" for field in kind.Settings.model_fields]
                problems.append(f"the setting {_unknown(key, valid)}")
            else:
                cause = problem["msg"].removeprefix("Value error, ")
                problems.append(f"{key} = {problem['input']!r}: {cause}")
        raise RecipeError("\n".join(problems)) from None


def _unknown(word: object, valid: Collection[str]) -> str:
    nearest = get_close_matches(str(word).lower(), valid, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    return f"{str(word)!r} is unknown.{hint} Choices: {', '.join(sorted(valid)) or 'none'}."
