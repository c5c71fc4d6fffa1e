"""`vidgraph.export`, and what each format needs. Importing this costs nothing, for `--help`."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from ...pipeline.errors import unknown
from ...store.errors import StoreError

if TYPE_CHECKING:
    from ...store.format.files import Url
    from ...store.reader import Store
    from ...store.spans import Names, Things

log = logging.getLogger(__name__)


class Format(NamedTuple):
    writer: str  # layer.module.function, called with the records, an Output and the options
    needs: tuple[str, ...]  # arrays of each video, or tables of the store
    recipe: str = "default"  # one that makes them
    extras: tuple[str, ...] = ()  # needed of each video if the store has them
    options: tuple[str, ...] = ()


_REGIONS = ("objects/boxes", "objects/features")
_FILTERS = ("subject", "predicate", "object", "kind", "min_score")
FORMATS = {
    "npy": Format("store.arrays.write_npy", (), options=("array",)),
    "images": Format("jobs.images.write", (), "default", ("keyframes/index",), ("videos",)),
    "clips": Format("jobs.clips.write", (), options=("query", "top", *_FILTERS, "videos")),
    "parquet": Format(
        "store.parquet.write", ("objects/boxes",), "default", ("tracks/ids", "graph/edges")
    ),
    "mot": Format("store.mot.write", ("objects/boxes", "tracks/ids")),
    "vgt": Format("store.vgt.write", (*_REGIONS, "appearance/features", "tracks/slots"), "vgt"),
    "ovp": Format("store.arrays.write_ovp", ("appearance/features", "motion/features"), "ovp"),
    "skill-concept": Format("store.regions.write_npz", _REGIONS, "skill-concept"),
    "vret": Format("store.arrays.write_vret", (*_REGIONS, "graph/edges", "vectors/labels"), "vret"),
    "butd-tsv": Format("store.regions.write_tsv", _REGIONS, "skill-concept"),
}


class Exported(NamedTuple):
    videos: int
    failures: dict[str, str]  # id: why its source could not be read


def export(
    store: Url | Store,
    format: str,
    out: Url,
    ids: Iterable[str] | None = None,
    split: str | None = None,
    *,
    array: str | None = None,
    query: str | None = None,
    top: int | None = None,
    subject: Things = None,
    predicate: Names = None,
    object: Things = None,
    kind: Names = None,
    min_score: float | None = None,
    videos: Url | None = None,
) -> Exported:
    """Write videos to the local folder `out`, one at a time. docs/exports.md has the formats.

    `ids` defaults to every video that has what the format needs. `split` goes into the names of
    files that hold many videos, so that several splits can share a folder. `npy` takes `array`.
    `clips` takes a `query` or the filters of `spans()`, and the `top` so many. `videos` is a folder
    under which `images` and `clips` look for sources that have moved.
    """
    from ...store.exports.output import Output, Unfit
    from ...store.format.spec import SAMPLE
    from ...store.reader import Store
    from ...store.selecting import left_out_notice, select

    filters = dict(zip(_FILTERS, (subject, predicate, object, kind, min_score), strict=True))
    offered = {"array": array, "query": query, "top": top, "videos": videos} | filters
    options = {name: value for name, value in offered.items() if value is not None}
    _check_usage(format, split, options)
    writer, needs, recipe, extras, _ = FORMATS[format]
    layer, module, function = writer.split(".")
    store = store if isinstance(store, Store) else Store(store)
    try:
        asked = [*needs, *_needs_of_options(store, format, options)]
        if lacks := [n for n in asked if n not in store.arrays and n not in store.tables]:
            raise Unfit(f"it has no {', '.join(lacks)}")
        needed = [*asked, *(name for name in extras if name in store.arrays)]
        chosen, left_out = select(store, needed, ids)
        chosen, first = list(dict.fromkeys(chosen)), store[chosen[0]]
        if apart := [name for name in needs if name in first and SAMPLE in first.axes(name)]:
            raise Unfit(f"{apart[0]} has frames of its own, not those of frames/index")
        choice = {name: value for name, value in options.items() if name != "videos"}
        with Output(out, format, split, store, chosen, choice) as output:
            write = getattr(import_module(f"...{layer}.exports.{module}", __package__), function)
            done = write((store[id] for id in chosen), output, **options)
    except Unfit as error:
        raise StoreError(
            f"{store.url} cannot be exported as {format}: {error}. Extract with --recipe {recipe}."
        ) from None
    if left_out:
        log.warning(left_out_notice(store, left_out, needed))
    return done or Exported(len(chosen), {})


def _check_usage(format: str, split: str | None, options: dict[str, Any]) -> None:
    if format not in FORMATS:
        raise StoreError(f"the format {unknown(format, FORMATS)}")
    if split is not None and not re.fullmatch(r"[\w-]{1,64}", split):
        raise StoreError(f"a split is a word such as train or val, not {split!r}")
    for name in options:
        flag = "--" + name.replace("_", "-")
        if name not in FORMATS[format].options:
            takers = (other for other in FORMATS if name in FORMATS[other].options)
            raise StoreError(f"{flag} is for the format {' or '.join(takers)}, not {format}")
        if name in _FILTERS and "query" in options:
            raise StoreError(f"--query cuts search hits and {flag} relation spans: give only one")
    if options.get("top", 1) < 1:
        raise StoreError(f"--top is at least 1, not {options['top']}")


def _needs_of_options(store: Store, format: str, options: dict[str, Any]) -> Iterable[str]:
    from ...store.training.arranging import DERIVED

    if format == "npy":
        known = [*store.arrays, *store.tables]
        if "array" not in options:
            raise StoreError(f"npy needs --array, one of {', '.join(known)}")
        if (array := options["array"]) not in (*known, *DERIVED):
            raise StoreError(f"{store.url}: the array {unknown(array, known)}")
        return DERIVED.get(array, [array])
    if format == "clips" and "query" not in options:
        return ["graph/spans"]
    return ["frames/index"] * ("videos" in FORMATS[format].options)
