"""`vidgraph.search`: putting a text into the space of a store's vectors, and ranking by it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from threading import Lock

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from ..extractors.embeddings.files import everyday_texts, saved_image_text
from ..extractors.errors import ModelError
from ..extractors.runtime.weights import digest
from ..store.errors import StoreError
from ..store.format.files import Url
from ..store.format.spec import StageSpec
from ..store.reader import Record, Store
from ..store.search.hits import Hits
from ..store.search.matching import Query
from ..store.search.ranking import Question, Searcher, moments
from .errors import RecipeError
from .planning.kinds import implied_kind
from .planning.recipe import stage_names
from .stages.table import STAGES

_searcher, _one_at_a_time = Searcher(), Lock()


def search(
    store: Url | Store | Record,
    text: str,
    top: int = 10,
    *,
    ids: Iterable[str] | None = None,
    only: str | Collection[str] = (),
    model: str | None = None,
) -> Hits:
    """A store's videos that show or say `text`, best first, each with its best moment.

    Given one video, as `store[id]`, the hits are its moments: relevant, and spread out.
    `ids` limits the videos, and `only` the stages. `model` is where the store's model is now.
    """
    if not text.strip():
        raise RecipeError("the text to search for is empty")
    if top < 1:
        raise RecipeError(f"top must be 1 or more, not {top}")
    video = store if isinstance(store, Record) else None
    opened = store.store if isinstance(store, Record) else store
    opened = opened if isinstance(opened, Store) else Store(opened)
    pictures, speech = _stages(opened, stage_names(only))
    with _one_at_a_time:
        query = _encoder_of(opened.stages[pictures], model)(text) if pictures else None
        question = Question(text, pictures, query, speech)
        if video is not None:
            if not any(video.digest(stage) for stage in (pictures, speech) if stage):
                raise StoreError(f"video {video.id!r} has no {pictures or speech} yet")
            return Hits(moments(video, question, top), text, opened)
        chosen = None if ids is None else list(ids)
        return Hits(_searcher.videos(opened, question, top, chosen), text, opened)


def _stages(store: Store, only: list[str]) -> tuple[str | None, str | None]:
    """The `embedding` and the `speech` stage to search."""
    kinds = {
        name: STAGES.get(spec.settings["kind"]) if "kind" in spec.settings else implied_kind(name)
        for name, spec in store.stages.items()
        if not spec.imported
    }
    having = {
        kind: [n for n in kinds if kinds[n] is STAGES[kind] and store.snapshot.have(n).any()]
        for kind in ("embedding", "speech")
    }
    if not (searchable := [name for names in having.values() for name in names]):
        raise StoreError(
            f"{store.url} has nothing to search. Add it with "
            f"`vidgraph extract -o {store.url} --recipe search`"
        )
    if others := [name for name in only if name not in searchable]:
        raise RecipeError(f"{others[0]} cannot be searched; the store has {', '.join(searchable)}")

    def choose(kind: str) -> str | None:
        names = [name for name in having[kind] if name in only or not only]
        if len(names) > 1 and (only or kind not in names):
            raise RecipeError(f"choose one of {', '.join(names)} with --only")
        return kind if kind in names else next(iter(names), None)

    return choose("embedding"), choose("speech")


def _encoder_of(spec: StageSpec, model: str | None) -> Callable[[str], Query]:
    name = model or spec.paths.get("model") or spec.settings["model"]
    return _encoder(name, spec.name, tuple(sorted(spec.weights.items())))


@lru_cache(1)
def _encoder(model: str, stage: str, hashes: tuple[tuple[str, str], ...]) -> Callable[[str], Query]:
    from ..extractors.embeddings.image_text import TextEncoder
    from ..extractors.runtime.device import Device

    try:
        files = saved_image_text(model).files()
    except ModelError as error:
        raise ModelError(f"{error}. If the store's model has moved, pass --model") from error
    if changed := [key for key, sha in hashes if key not in files or digest(files[key]) != sha]:
        raise ModelError(
            f"{model} is not the model that made the store's {stage}: its {changed[0]} differs. "
            "Pass --model with the one that did"
        )
    encode, texts = TextEncoder(model, Device.choose("cpu", "auto")), everyday_texts()
    key = hashlib.sha256(repr([hashes, texts]).encode()).hexdigest()
    caches = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser()
    file = caches / "vidgraph" / f"texts-{key[:32]}.safetensors"
    try:
        everyday = load_file(file)["vectors"]
    except (OSError, SafetensorError):
        everyday = np.ascontiguousarray(encode(texts))
        with suppress(OSError, SafetensorError):  # it only saves a few seconds
            file.parent.mkdir(parents=True, exist_ok=True)
            save_file({"vectors": everyday}, file)
    return lambda text: Query(encode([text])[0], everyday)
