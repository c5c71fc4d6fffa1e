"""Finding the class of a stage: one of ours, or the user's own."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib import import_module, invalidate_caches
from os import PathLike
from pathlib import Path
from typing import Any

from ...store.format.catalogue import NAME
from ...store.format.spec import FRAMES
from ..errors import RecipeError, cause_of, unknown
from ..settings import Settings
from ..stage import AudioStage, DerivedStage, FrameStage, Stage, WindowStage
from ..stages.table import STAGES

BASES = FrameStage, WindowStage, AudioStage, DerivedStage
COMPUTES = "compute", "compute_for"
RESERVED = "kind", "frames", "precision"  # keys of a table that are no stage's own


@contextmanager
def importable(recipe: object) -> Iterator[None]:
    """Let stages be imported from beside a recipe file and from the working folder.

    What is installed comes first. Afterwards these modules are forgotten, so that an edit counts.
    """
    beside = [Path(recipe).absolute().parent] if isinstance(recipe, str | PathLike) else []
    folders = [f for f in dict.fromkeys(map(str, [*beside, Path.cwd()])) if f not in sys.path]
    before = set(sys.modules)
    sys.path += folders
    try:
        yield
    finally:
        added = set(sys.modules) - before
        ours = {name for name in added if "." not in name and _lies_in(name, folders)}
        for name in (name for name in added if name.partition(".")[0] in ours):
            del sys.modules[name]
        sys.path[:] = [folder for folder in sys.path if folder not in folders]


def _lies_in(name: str, folders: list[str]) -> bool:
    spec = getattr(sys.modules.get(name), "__spec__", None)
    places = (spec.submodule_search_locations or [spec.origin]) if spec else []
    return any(place and str(Path(place).parent) in folders for place in places)


def implied_kind(name: str) -> type[Stage] | None:
    """`appearance_vgg` is a second stage of the kind `appearance`."""
    match = re.fullmatch(r"([a-z]+)(_[a-z0-9_]+)?", name)
    kind = STAGES.get(match[1]) if match else None
    return kind if match and kind and (kind.repeatable or not match[2]) else None


def kind_name(kind: type[Stage]) -> str:
    """As a recipe gives it."""
    ours = (name for name, built_in in STAGES.items() if built_in is kind)
    return next(ours, f"{kind.__module__}:{kind.__qualname__}")


def kind_of(name: str, given: Any) -> type[Stage]:
    """The class for a stage's name and the `kind` of its table."""
    if given is None:
        if kind := implied_kind(name):
            return kind
        which = unknown(name, [*STAGES, "precision", "optimize"])
        raise RecipeError(f'the stage {which} One of your own needs kind = "module:Class".')
    if name == FRAMES or not NAME.fullmatch(name):
        raise RecipeError(f"{name!r} cannot name a stage: use a letter, then letters, digits and _")
    if isinstance(given, str) and ":" not in given:
        choices = [key for key, kind in STAGES.items() if kind.repeatable or key == name]
        if given not in choices:
            raise RecipeError(f'{name}.kind: {unknown(given, choices)} Or give "module:Class".')
        return STAGES[given]
    kind = _load(name, given) if isinstance(given, str) else given
    if fault := _fault_of(kind):
        raise RecipeError(f"{name}.kind: {given} {fault}")
    return kind


def _load(name: str, given: str) -> Any:
    module, _, path = given.partition(":")
    invalidate_caches()
    try:
        return reduce(getattr, path.split("."), import_module(module))
    except (Exception, SystemExit) as error:  # importing runs the user's code
        advice = ""
        if module == "__main__":
            advice = ". It was defined in a script or notebook: run from there, and pass the class"
        elif isinstance(error, ModuleNotFoundError) and module.startswith(error.name or "?"):
            advice = ". It must be installed, beside the --recipe file, or in the working folder"
        raise RecipeError(
            f"{name}.kind: cannot load {given} ({cause_of(error)}){advice}"
        ) from error


def _fault_of(kind: Any) -> str | None:
    if kind in STAGES.values():
        return None
    if not (isinstance(kind, type) and issubclass(kind, BASES)):
        return f"is not a subclass of vidgraph.{', '.join(base.__name__ for base in BASES)}"
    base = next(base for base in BASES if issubclass(kind, base))
    if all(getattr(kind, name, None) is getattr(base, name, None) for name in COMPUTES):
        return "has no method compute"
    if not (isinstance(kind.Settings, type) and issubclass(kind.Settings, Settings)):
        return "has Settings that are not a subclass of vidgraph.Settings"
    if taken := set(RESERVED) & kind.Settings.model_fields.keys():
        return f"has a setting called {min(taken)}, which is a key of every stage's table"
    if type(kind.revision) is not int:
        return "has a revision that is not a whole number"
    if hasattr(kind, "needs") and not issubclass(kind, DerivedStage):
        return "has needs, which only a DerivedStage is given"
    return None
