"""The export formats and what each needs. Importing this costs nothing, for `--help`."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from ..errors import StoreError

if TYPE_CHECKING:
    from ..format.files import Url

log = logging.getLogger(__name__)


class Format(NamedTuple):
    writer: str  # module.function, called with the records and an Output
    needs: tuple[str, ...]  # arrays of each video, or tables of the store
    recipe: str  # one that makes them
    extras: tuple[str, ...] = ()  # needed of each video if the store has them


_REGIONS = ("objects/boxes", "objects/features")
FORMATS = {
    "vgt": Format("vgt.write", (*_REGIONS, "appearance/features", "tracks/slots"), "vgt"),
    "ovp": Format("arrays.write_ovp", ("appearance/features", "motion/features"), "ovp"),
    "skill-concept": Format("regions.write_npz", _REGIONS, "skill-concept"),
    "vret": Format("arrays.write_vret", (*_REGIONS, "graph/edges", "vectors/labels"), "vret"),
    "butd-tsv": Format("regions.write_tsv", _REGIONS, "skill-concept"),
    "mot": Format("mot.write", ("objects/boxes", "tracks/ids"), "default"),
    "parquet": Format(
        "parquet.write", ("objects/boxes",), "default", ("tracks/ids", "graph/edges")
    ),
}


class Unfit(Exception):
    """A video does not have what a format needs. `export` adds the recipe that would."""


def export(
    url: Url, format: str, out: Url, ids: Iterable[str] | None = None, split: str | None = None
) -> int:
    """Write videos to the local folder `out`, one at a time, and return how many.

    `ids` defaults to every video that has what the format needs. `split` goes into the names of
    files that hold many videos, so that several splits can share a folder.
    """
    from ..format.spec import SAMPLE
    from ..reader import Store
    from ..selecting import left_out_notice, select
    from .output import Output

    if format not in FORMATS:
        raise StoreError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
    if split is not None and not re.fullmatch(r"[\w-]{1,64}", split):
        raise StoreError(f"a split is a word such as train or val, not {split!r}")
    writer, needs, recipe, extras = FORMATS[format]
    module, function = writer.split(".")
    store = Store(url)
    try:
        if lacks := [n for n in needs if n not in store.arrays and n not in store.tables]:
            raise Unfit(f"it has no {', '.join(lacks)}")
        needed = [*needs, *(name for name in extras if name in store.arrays)]
        chosen, left_out = select(store, needed, ids)
        chosen, first = list(dict.fromkeys(chosen)), store[chosen[0]]
        if apart := [name for name in needed if name in first and SAMPLE in first.axes(name)]:
            raise Unfit(f"{apart[0]} has frames of its own, not those of frames/index")
        with Output(out, format, split, store, len(chosen)) as output:
            write = getattr(import_module(f".{module}", __package__), function)
            write((store[id] for id in chosen), output)
    except Unfit as error:
        raise StoreError(
            f"{store.url} cannot be exported as {format}: {error}. Extract with --recipe {recipe}."
        ) from None
    if left_out:
        log.warning(left_out_notice(store, left_out, needed))
    return len(chosen)
