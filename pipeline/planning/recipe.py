"""From a recipe, its overrides and a store's own settings to validated stages."""

import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from ...store.errors import StoreError
from ...store.format.catalogue import in_order, split_name
from ...store.format.spec import FRAMES, StageSpec
from ..errors import RecipeError, cause_of, unknown
from ..settings import Settings
from ..stage import AudioStage, DerivedStage, PixelStage, Precision, Stage
from ..stages.frames import FramesSettings
from ..stages.table import STAGES
from ..video.sampling import Sampling
from .kinds import implied_kind, kind_name, kind_of

Stages = dict[str, Stage]  # by name, each after those that it needs
RecipeSource = str | PathLike[str] | Mapping[str, Any]  # a name, a TOML file, or its tables

BUILT_IN = Path(__file__).parents[2] / "manifests" / "recipes"
OPTIONS = "precision", "optimize"  # keys of a recipe that are not tables
_READING = "decoder", "folder_fps"  # settings of `frames` that hold for every sampling


class Recipe(NamedTuple):
    """The stages that a run was asked for, and the store's others."""

    stages: Stages
    asked: list[str]
    unloadable: dict[str, RecipeError]  # of the store; no obstacle unless they have work
    frames: FramesSettings
    optimize: bool

    def among(self, names: Collection[str]) -> Stages:
        return {name: stage for name, stage in self.stages.items() if name in names}


def load_recipe(
    recipe: RecipeSource | None = None,
    settings: Mapping[str, Any] | None = None,
    only: str | Collection[str] = (),
    stored: Mapping[str, StageSpec] | None = None,
    inherit: bool = True,
) -> Recipe:
    """Ask for the stages that the recipe, the settings or `only` name, and those that they need.

    Without a recipe, it is that of the `stored` stages or, if there are none, the default.
    """
    stored = stored or {}
    own = {name: _table_of(spec) for name, spec in stored.items() if not spec.imported}
    precisions = {
        n: s.settings["precision"] for n, s in stored.items() if "precision" in s.settings
    }
    inherits = inherit and recipe is None and bool(own)
    tables = _copied(own if inherits else _read(recipe or "default"))
    if FRAMES in own and not inherits and _does_without_frames(tables):
        tables[FRAMES] = dict(own[FRAMES])
    _override(tables, settings or {})
    precision, optimize = _options(tables)
    inherited = precisions if inherits else {}
    usual: Any = next(iter(inherited.values()), "auto")
    frames = _validate(FramesSettings, FRAMES, tables.get(FRAMES, {}))
    stages: Stages = {}
    unloadable: dict[str, RecipeError] = {}

    def add(name: str, table: Any, precision: Precision) -> None:
        try:
            stages[name] = _build(name, table, precision, frames)
        except RecipeError as error:
            if table != own.get(name) or (name in tables and not inherits):
                raise
            unloadable[name] = error

    for name, table in tables.items():
        add(name, table, precision or inherited.get(name, usual))
    asked, waiting = set(), [FRAMES, *(stage_names(only) or tables)]
    while waiting:
        if (name := waiting.pop()) not in asked:
            asked.add(name)
            if name not in tables:
                is_users = "kind" in own.get(name, {})  # no default could stand for it
                add(name, own[name] if is_users else {}, precision or usual)
            needs = stages[name].upstream if name in stages else stored[name].needs
            waiting += [need for need in needs if need in own or need not in stored]
    stages = {name: stage for name, stage in stages.items() if name in asked}
    for name in own.keys() - asked:
        add(name, own[name], precisions.get(name, "auto"))
    stages = _ordered(stages)
    return Recipe(
        stages, [n for n in [*stages, *unloadable] if n in asked], unloadable, frames, optimize
    )


def stage_names(names: str | Collection[str]) -> list[str]:
    words = names.split(",") if isinstance(names, str) else names
    return [word.strip() for word in words if word.strip()]


def recorded_settings(stage: Stage) -> dict[str, Any]:
    """The table that would give this stage again, with its precision if that matters."""
    table: dict[str, Any] = stage.settings.model_dump(mode="json")
    if type(stage) is not implied_kind(stage.name):
        table["kind"] = kind_name(type(stage))
    if stage.has_own_sampling:
        unusual = stage.sampling.model_dump(mode="json", exclude_defaults=True)
        table["frames"] = unusual
    return table | (
        {"precision": stage.precision} if isinstance(stage, PixelStage | AudioStage) else {}
    )


def with_defaults(spec: StageSpec, stage: Stage | None = None) -> StageSpec:
    """A setting that was added after a store was made counts as its former value or default."""
    named = spec.settings.get("kind")
    kind = type(stage) if stage else STAGES.get(named) if named else implied_kind(spec.name)
    if kind is None or spec.imported:
        return spec
    fields = kind.Settings.model_fields
    defaults = {
        k: f.get_default(call_default_factory=True)
        for k, f in fields.items()
        if not f.is_required()
    }
    settings = to_jsonable_python(defaults) | kind.Settings.formerly | spec.settings
    with suppress(ValidationError):  # a stage may have two ways of saying one thing
        own = {key: settings[key] for key in fields if key in settings}
        settings |= kind.Settings.model_validate(own).model_dump(mode="json")
    return replace(spec, settings=settings)


def _does_without_frames(tables: Mapping[str, Any]) -> bool:
    """Whether a recipe leaves [frames] to the store, as none of its stages works on them."""
    stages = [(name, table) for name, table in tables.items() if isinstance(table, dict)]
    return bool(stages) and all(
        "frames" in table or issubclass(kind_of(name, table.get("kind")), AudioStage)
        for name, table in stages
    )


def _table_of(spec: StageSpec) -> dict[str, Any]:
    table: dict[str, Any] = spec.settings | {
        key: path for key, path in spec.paths.items() if Path(path).exists()
    }
    table.pop("precision", None)
    if "kind" not in table and (kind := implied_kind(spec.name)):
        table = kind.Settings.formerly | table
    if "frames" in table:
        table["frames"] = {k: v for k, v in table["frames"].items() if k not in _READING}
    return table


def _copied(value: Any) -> Any:
    return {k: _copied(v) for k, v in value.items()} if isinstance(value, Mapping) else value


def _read(recipe: RecipeSource) -> Mapping[str, Any]:
    if isinstance(recipe, Mapping):
        return recipe
    built_in = {file.stem: file for file in BUILT_IN.glob("*.toml")}
    file = built_in.get(str(recipe), Path(recipe))
    if not file.is_file():
        raise RecipeError(f"no such recipe file, and the name {unknown(recipe, built_in)}")
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise RecipeError(f"{file} is not valid TOML: {error}") from error


def _override(tables: dict[str, Any], settings: Mapping[str, Any]) -> None:
    for key in sorted(settings, key=lambda key: not key.endswith(".kind")):
        value = settings[key]
        if key in OPTIONS:
            tables[key] = value
            continue
        *path, field = key.split(".")
        table = tables
        for name in path:
            table = table.setdefault(name, {}) if isinstance(table, dict) else table
        if not (path and isinstance(table, dict)):
            fields = (
                f"{n}.{key}" for n, kind in STAGES.items() for key in kind.Settings.model_fields
            )
            raise RecipeError(f"the setting {unknown(key, [*OPTIONS, *fields])}")
        if field == "kind":
            table[field] = value
            continue
        schema = (
            Sampling
            if path[1:] == ["frames"]
            else kind_of(path[0], tables[path[0]].get("kind")).Settings
        )
        for other in schema.alternatives if field in schema.alternatives else ():
            if ".".join([*path, other]) not in settings:
                table.pop(other, None)
        table[field] = str(value) if isinstance(value, PathLike) else value
        if value is None and field in (*schema.model_fields, "frames"):
            del table[field]  # back to the default


def _options(tables: dict[str, Any]) -> tuple[Precision | None, bool]:
    precision, optimize = tables.pop("precision", None), tables.pop("optimize", None)
    if precision not in (None, *get_args(Precision)):
        raise RecipeError(f"precision: {unknown(precision, get_args(Precision))}")
    if not isinstance(optimize, bool | None):
        raise RecipeError(f"optimize = {optimize!r}: it is true or false")
    if precision == "int8" and optimize is False:
        raise RecipeError('precision = "int8" rewrites networks, so it needs optimize = true')
    return precision, optimize is not False


def _build(name: str, table: Any, precision: Precision, frames: FramesSettings) -> Stage:
    if not isinstance(table, dict):
        raise RecipeError(f"{name} = {table!r}: a stage is a table, as [{name}]")
    kind = kind_of(name, table.get("kind"))
    fields = {key: value for key, value in table.items() if key not in ("kind", "frames")}
    settings, sampling = _validate(kind.Settings, name, fields), frames
    if is_own := "frames" in table:
        if not issubclass(kind, PixelStage):
            raise RecipeError(f"{name} cannot have frames of its own: it runs no network on them")
        rule = _validate(Sampling, f"{name}.frames", table["frames"]).model_dump()
        sampling = frames.model_copy(update=rule)
    try:
        stage = kind(name, settings, precision, sampling, is_own)
        needs = stage.needs if isinstance(stage, DerivedStage) else ()
        for need in [needs] if isinstance(needs, str) else needs:
            split_name(need)
        if isinstance(needs, str):
            raise RecipeError(f'needs is a tuple of names: write ("{needs}",)')
    except Exception as error:  # the user's code
        raise RecipeError(f"stage {name}: {cause_of(error)}") from error
    return stage


def _validate[S: Settings](schema: type[S], name: str, table: Any) -> S:
    try:
        return schema.model_validate(table)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join([name, *map(str, problem["loc"])])
            if problem["type"] == "extra_forbidden":
                valid = [f"{name}.{field}" for field in schema.model_fields]
                problems.append(f"the setting {unknown(key, valid)}")
            else:
                cause = problem["msg"].removeprefix("Value error, ")
                problems.append(f"{key} = {problem['input']!r}: {cause}")
        raise RecipeError("\n".join(problems)) from None


def _ordered(stages: Stages) -> Stages:
    for name, stage in stages.items():
        apart = [n for n in stage.upstream if n in stages and stages[n].has_own_sampling]
        if apart and type(stage) is implied_kind(name):
            raise RecipeError(f"{name} works on [frames], so {apart[0]} cannot have its own frames")
    try:
        order = in_order({name: stage.upstream for name, stage in stages.items()})
    except StoreError as error:
        raise RecipeError(str(error)) from None
    return {name: stages[name] for name in order}
