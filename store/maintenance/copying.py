"""`vidgraph copy`: cut a subset of a store, or join several."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from ..errors import StoreError
from ..format.catalogue import check_target
from ..format.files import Folder, Url, folder_at
from ..format.merging import Share, batches, draft_of
from ..format.parts import (
    FILES,
    FOOTAGE,
    KEY,
    PROVENANCE,
    RUN,
    TIME,
    VIDEOS,
    Ints,
    Part,
    part_name,
    write_part,
)
from ..format.snapshot import Flags, Snapshot, keys_of, positions, provenance_of, rows_by_part
from ..format.spec import FRAMES, Fingerprint, Source, StageSpec, differences
from ..reader import Store
from ..writer import Proposal, Writer, adopt

Complete = Callable[[StageSpec], StageSpec]  # adds the settings that an older store lacks


def copy(
    urls: Sequence[Url],
    target: Url,
    ids: Iterable[str] | None = None,
    only: Collection[str] = (),
    complete: Complete = lambda spec: spec,
) -> int:
    """Give `target` the present results of these videos and stages. Returns how many videos.

    All is checked before anything is written. A video shows in the target only once its rows are
    there, and the same call goes on after a kill.
    """
    folder, stores = folder_at(target), [Store(url) for url in urls]
    if any(store.url == folder.url for store in stores):
        raise StoreError(f"{folder.url} cannot be copied into itself")
    before = [Store(folder)] if check_target(folder) else []
    wanted = _wanted(stores, ids)
    specs = _join_recipes(before, stores, only, complete)
    sides = [(store, np.ones(store.known, bool)) for store in before]
    for first, second in combinations([*sides, *zip(stores, wanted, strict=True)], 2):
        _check_footage(*first, *second)
    tables = {n: s.tables[n] for s in stores for n in s.tables if n.partition("/")[0] in specs}
    adopt(folder, Proposal(list(specs.values()), {}, tables))
    keys = [store.snapshot.keys[flags] for store, flags in zip(stores, wanted, strict=True)]
    for store, own in zip(stores, keys, strict=True):
        store.consult(partial(_copy_from, keys=own, specs=specs, folder=folder))
    return len(np.unique(np.concatenate(keys)))


def _wanted(stores: list[Store], ids: Iterable[str] | None) -> list[Flags]:
    if ids is None:
        return [np.ones(store.known, bool) for store in stores]
    keys = keys_of(ids := list(ids))
    known = np.isin(keys, np.concatenate([store.snapshot.keys for store in stores]))
    if not (ids and known.all()):
        missing = f"the video {ids[known.argmin()]!r}" if ids else "a video among no ids"
        raise StoreError(f"{missing} is not in {' or '.join(store.url for store in stores)}")
    return [np.isin(store.snapshot.keys, keys) for store in stores]


def _join_recipes(
    before: list[Store], stores: list[Store], only: Collection[str], complete: Complete
) -> dict[str, StageSpec]:
    offered = {name: spec for store in stores for name, spec in store.stages.items()}
    if unknown := set(only) - offered.keys():
        raise StoreError(f"there is no stage {min(unknown)!r} to copy, only {', '.join(offered)}")
    chosen = {FRAMES, *(only or offered)}
    for _ in offered:
        chosen |= {need for name in chosen & offered.keys() for need in offered[name].needs}
    owners: dict[str, Store] = {}
    lines = []
    for store in [*before, *stores]:
        for name in filter(chosen.__contains__, store.stages):
            owner = owners.setdefault(name, store)
            lines += [
                f"{key} is {old} in {owner.url} and {new} in {store.url}"
                for key, old, new in differences(
                    *(complete(s.stages[name]) for s in (owner, store))
                )
            ]
    if lines:
        listed = "\n  ".join(dict.fromkeys(lines))
        raise StoreError(f"only stores with the same settings can be joined:\n  {listed}")
    return {name: owner.stages[name] for name, owner in owners.items()}


def _check_footage(first: Store, in_first: Flags, second: Store, in_second: Flags) -> None:
    """Refuse an id that two stores have for footage that is not known to be the same."""
    ours, theirs = first.snapshot, second.snapshot
    here, there = in_first & ours.videos.readable, in_second & theirs.videos.readable
    _, a, b = np.intersect1d(ours.keys, theirs.keys, assume_unique=True, return_indices=True)
    doubtful = here[a] & there[b] & (ours.footage[a] != theirs.footage[b])
    if doubtful.any():
        ids, files = ours.gather(VIDEOS, Part.ids), (ours.files().T, theirs.files().T)
        for numbers in zip(a[doubtful].tolist(), b[doubtful].tolist(), strict=True):
            id = ids[numbers[0]]
            sources = first[id].source, second[id].source
            prints = [Fingerprint(*f[n, :-1].tolist()) for f, n in zip(files, numbers, strict=True)]
            found = {p.footage(s.start, s.end) for p, s in zip(prints, sources, strict=True)}
            if len(found) > 1 or not prints[0].content:
                raise StoreError(
                    f"the id {id!r} is {sources[0]} in {first.url} and {sources[1]} in "
                    f"{second.url}, which are not known to be the same footage. Remove it from "
                    "one store, or leave it out with --ids."
                )


def _copy_from(source: Snapshot, keys: Ints, specs: Collection[str], folder: Folder) -> None:
    videos = positions(source.keys, keys)
    videos = videos[videos >= 0]
    ids = source.gather(VIDEOS, Part.ids)
    sources = [Source(*note[:4]) for note in source.gather(VIDEOS, Part.read_notes)]
    writer, known = Writer(folder), Snapshot(folder).keys
    new = videos[positions(known, source.keys[videos]) < 0].tolist()
    writer.enlist([(ids[video], sources[video]) for video in new])

    writer, target = Writer(folder), Snapshot(folder)
    places = positions(target.keys, source.keys[videos])
    arriving = source.videos.readable[videos] & ~target.videos.readable[places]
    footage = source.footage[videos[arriving]]
    stages = [name for name in source.catalogue.stages if name in specs]
    for stage in stages:
        # A new view lists the stages anew, with the rows just copied and those of a killed copy.
        view = target.with_footage(places[arriving], footage)
        inputs = [(source.chosen(n), view.chosen(n)) for n in source.catalogue.row_inputs(stage)]
        fits = source.chosen(stage).readable[videos] & ~view.chosen(stage).readable[places]
        for ours, theirs in inputs:
            fits &= ours.digest[videos] == theirs.digest[places]
        provenance = provenance_of(view.footage, [theirs.digest for _, theirs in inputs])
        _copy_rows(source, stage, videos[fits], view, provenance, writer)

    files = source.files()[: FILES.index("place")].T
    for count, video in enumerate(videos[arriving].tolist(), 1):
        fingerprint = Fingerprint(*files[video].tolist())
        writer.locate(ids[video], int(source.footage[video]), sources[video], fingerprint)
        if count % 50_000 == 0:
            writer.commit()
    writer.commit()
    now, copied = Snapshot(folder), {ids[video] for video in videos.tolist()}
    have = {stage: now.have(stage) for stage in now.catalogue.stages}
    for id, failed, cause in (failure for failure in source.failures() if failure.id in copied):
        lacking = [
            name for name in stages if failed in (name, None) and not have[name][now.find(id)]
        ]
        if lacking:
            writer.fail(id, lacking[0], cause)
    writer.close()


def _copy_rows(
    source: Snapshot, stage: str, videos: Ints, target: Snapshot, provenance: Ints, writer: Writer
) -> None:
    """Write the videos' rows straight into parts, as rows of the writer's run."""
    chosen, lineage = source.chosen(stage), target.catalogue.stages[stage].name
    rows = chosen.row[videos].astype(np.int64)
    shares = [
        Share(chosen.parts[number], rows[places], "")
        for number, places in rows_by_part(chosen.part[videos], rows)
    ]
    for batch in batches(shares):
        draft = draft_of(source.folder, batch)
        places = positions(target.keys, draft.head[KEY])
        draft.head[FOOTAGE], draft.head[PROVENANCE] = target.footage[places], provenance[places]
        draft.head[[RUN, TIME]] = writer.run
        write_part(target.folder, f"{stage}/{part_name(lineage, writer.run)}", draft)
