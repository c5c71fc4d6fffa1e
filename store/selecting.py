"""Choosing the videos for a data set or an export."""

from collections.abc import Iterable, Sequence

import numpy as np

from .errors import StoreError
from .format.snapshot import Snapshot, keys_of, positions
from .matcher import match_ids
from .reader import Store


def select(store: Store, needed: Sequence[str], ids: Iterable[str] | None) -> tuple[list[str], int]:
    """The videos to use, and how many of the store's were left out.

    By default they are all that have the `needed` arrays. Of given `ids`, each must have them.
    """
    if ids is None:
        chosen = store.ids_with(*needed)
    else:
        chosen = match_ids(store, [ids] if isinstance(ids, str) else ids)
        store.consult(lambda snapshot: _check(store, snapshot, needed, chosen))
    if not chosen:
        why = f"no video has {', '.join(needed) or 'results'}" if ids is None else "no id was given"
        raise StoreError(f"the selection from {store.url} would be empty: {why}")
    return chosen, store.known - len(chosen) if ids is None else 0


def left_out_notice(store: Store, count: int, needed: Sequence[str]) -> str:
    lacking = [name for name in needed if not store.snapshot.have(name).all()]
    return (
        f"{count:,} of the {store.known:,} videos of {store.url} are left out, as they lack "
        f"{' or '.join(lacking) or 'results'}. `vidgraph verify` names them."
    )


def _check(store: Store, snapshot: Snapshot, needed: Sequence[str], ids: list[str]) -> None:
    videos = positions(snapshot.keys, keys_of(ids))
    for name in [None, *needed]:
        have = snapshot.have(name) if name else snapshot.videos.readable
        lacking = list(
            dict.fromkeys(ids[i] for i in np.flatnonzero(~np.append(have, False)[videos]))
        )
        if lacking:
            more = f" and {len(lacking) - 5:,} more" if len(lacking) > 5 else ""
            which = f"video{'s' * (len(lacking) > 1)} {', '.join(map(repr, lacking[:5]))}{more}"
            fault = f"has no {name} for {which}" if name else f"does not have {which}"
            failed = next((id for id in lacking if id in store.failures), None)
            why = "Finish extracting, or pass the ids to use." if name else ""
            if failed is not None:
                why = f"{failed!r} failed: {store.failures[failed]}"
            raise StoreError(f"{store.url} {fault}. {why}".strip())
