"""From a run's arguments to its plan. Nothing is written."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ..manifests.columns.options import Columns
from ..manifests.corpus import read_corpus
from ..pipeline.errors import RecipeError, VideoError
from ..pipeline.planning.plan import Plan, Shard, make_plan
from ..pipeline.planning.recipe import RecipeSource, load_recipe, stage_names
from ..store.errors import ChangedError
from ..store.format.catalogue import Catalogue, check_target
from ..store.format.files import folder_at
from ..store.format.listing import committed_so_far
from ..store.format.parts import VIDEOS
from ..store.format.snapshot import Snapshot
from ..store.format.spec import FRAMES

Location = str | os.PathLike[str]


def plan_run(
    source: Location | Sequence[Location],
    store: Location,
    recipe: RecipeSource | None = None,
    settings: Mapping[str, Any] | None = None,
    only: str | Collection[str] = (),
    redo: str | Collection[str] = (),
    videos: Location | None = None,
    columns: Columns = Columns(),  # noqa: B008 (immutable)
    same_footage: bool = False,
    shard: tuple[int, int] = (0, 1),
    fetch_weights: bool = True,
    say: Callable[..., None] | None = None,
) -> Plan:
    """A new store surely has work, so `say` is told its corpus before weights are fetched."""
    sources = [str(source)] if isinstance(source, str | os.PathLike) else list(map(str, source))
    folder = folder_at(store)
    # Videos are listed after the stages, so until then the store's recipe may be half written.
    is_set_up = check_target(folder) and committed_so_far(folder, [VIDEOS, FRAMES])
    catalogue = Catalogue(folder, may_be_new=True)
    if not (sources or catalogue.version):
        raise RecipeError(f"name a source: there is no store at {folder.url} to take videos from")
    asked = load_recipe(recipe, settings, only, catalogue.specs, inherit=bool(is_set_up))
    times = partial(frame_times, asked.frames.folder_fps)
    library = str(videos) if videos else None
    corpus = read_corpus(sources, library, columns, times) if sources else None
    understood = [] if corpus is None else corpus.describe()
    if say and not is_set_up:
        say(*understood)
        understood = []
    for _ in range(4):  # other tasks of an array may be folding what this one is about to read
        with suppress(FileNotFoundError):
            snapshot, share = Snapshot(folder, may_be_new=True), Shard(*shard)
            options = stage_names(redo), share, same_footage, fetch_weights
            plan = make_plan(corpus, asked, snapshot, *options)
            unread = {} if corpus is None else corpus.unread
            plan.understood = understood
            plan.unread = {id: cause for id, cause in unread.items() if share.has(id)}
            return plan
    raise ChangedError(f"the parts of {folder.url} keep being removed while they are read")


def frame_times(folder_fps: float, path: str) -> Sequence[float] | str:
    from ..pipeline.video.sources import open_video

    try:
        with open_video(path, folder_fps=folder_fps) as reader:
            times: list[float] = reader.times.tolist()
            return times
    except VideoError as error:
        return str(error)
