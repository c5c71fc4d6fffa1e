"""Taking per-video features that were made elsewhere into a store, as a stage."""

from __future__ import annotations

from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import StoreError
from .format.encoding import is_finite, storable
from .format.files import Url
from .format.spec import FRAME, FRAMES, StageSpec
from .reader import Store
from .writer import Proposal, Writer, adopt

COMMIT_BYTES = 128 << 20


class Imported(NamedTuple):
    videos: int  # that got features
    unmatched: list[str]  # files that name no video of the store
    lacking: list[str]  # videos of the store that have no such features


def import_features(url: Url, folder: Url, name: str, per_frame: bool | None = None) -> Imported:
    """Store each `<id>.npy` or `<id>.mp4.npy` under `folder` as the video's `<name>/features`.

    Values and types are kept. Every file is checked before anything is written. Importing under
    the same name again adds videos and replaces those that have a file. With `per_frame`, each
    file must have a row for each sampled frame; unset, it is as the stage has it, or else false.
    """
    store, array_name = Store(url), f"{name}/features"
    before = store.stages.get(name)
    if before and not before.imported:
        raise StoreError(f"{store.url} has an extracted stage {name}. Choose another name.")
    files, unmatched = _match(Path(folder).expanduser(), store)
    earlier = set(store.ids_with(name)) - files.keys()
    expected = None
    if earlier:
        record = store[min(earlier)]
        expected = f"{array_name} in the store", record.dtype(array_name), record.shape(array_name)
    rows = {}
    for id, file in files.items():
        array = _load(file)
        expected, rows[id] = expected or (str(file), array.dtype, array.shape), len(array)
        if (array.dtype, array.shape[1:]) != (expected[1], expected[2][1:]):
            raise StoreError(
                f"{file} is {array.dtype} {array.shape}, but {expected[0]} is {expected[1]} "
                f"{expected[2]}. Only the first axis may differ between videos."
            )
        if not is_finite(array):
            raise StoreError(f"{file} has a value that is not finite")
    if before and per_frame not in (None, bool(before.needs)):
        kind = "a row for each sampled frame" if before.needs else "any number of rows"
        raise StoreError(f"{array_name} was imported with {kind}. Choose another name.")
    per_frame = True if before and before.needs else per_frame
    if per_frame is not False:
        _check_rows(store, files, rows, bool(per_frame))

    spec = before or StageSpec(name, needs=(FRAMES,) * bool(per_frame), imported=True)
    adopt(url, Proposal([spec]))
    writer, axes = Writer(url), {array_name: (FRAME,) * bool(per_frame)}
    for id, file in files.items():
        # Copied, since each mapped file would stay open until the commit.
        record = store[id]
        writer.add(id, record.footage, {array_name: np.array(_load(file))}, axes, stored=record)
        if writer.pending_bytes > COMMIT_BYTES:
            writer.commit()
    writer.close()
    return Imported(len(files), unmatched, sorted(set(store.ids) - files.keys() - earlier))


def _check_rows(store: Store, files: dict[str, Path], rows: dict[str, int], stated: bool) -> None:
    """Refuse files that lack a row for each sampled frame, if that is stated or half have one."""
    records = (store[id] for id in files)
    frames = {r.id: r.shape("frames/index")[0] if "frames/index" in r else None for r in records}
    wrong = [id for id in files if rows[id] != frames[id]]
    if wrong and (stated or 2 * len(wrong) <= len(files)):
        id = wrong[0]
        others = f" {len(files) - len(wrong):,} of the {len(files):,} files have a row for each."
        raise StoreError(
            f"{files[id]} has {rows[id]:,} rows, but its video has {frames[id] or 'no'} sampled "
            f"frames.{others}" + " If that is by chance, pass --not-per-frame." * (not stated)
        )


def _load(file: Path) -> NDArray[Any]:
    try:
        array = np.lib.format.open_memmap(file, mode="r")  # never unpickles
    except (OSError, ValueError, EOFError) as error:
        raise StoreError(f"{file} is not a whole .npy file of plain numbers: {error}") from None
    return storable(str(file), array)


def _match(folder: Path, store: Store) -> tuple[dict[str, Path], list[str]]:
    """The file of each id, and the files of none.

    A file is named by its path below `folder` or, failing that, by its name alone; with or
    without the video's extension. An id with folders may go by its last part, if no other does.
    """
    if not folder.is_dir():
        raise StoreError(f"{folder} is not a folder")
    by_name: dict[str, list[str]] = {}
    for id in store.ids:
        by_name.setdefault(id.rpartition("/")[2], []).append(id)

    def owners(path: PurePosixPath) -> list[str]:
        bare = path.with_suffix("") if path.suffix else path
        for ids in [str(path)], [str(bare)], by_name.get(path.name, []), by_name.get(bare.name, []):
            # Only the video's own extension is dropped: `a.flow.npy` is not the features of `a`.
            found = [
                id for id in ids if id in store and (id.endswith(path.name) or is_type(id, path))
            ]
            if found:
                return found
        return []

    def is_type(id: str, path: PurePosixPath) -> bool:
        return path.suffix.lower() in (".mp4", PurePosixPath(store[id].source.path).suffix.lower())

    files: dict[str, Path] = {}
    unmatched = []
    for file in sorted(folder.rglob("*.[nN][pP][yY]")):
        if file.name.startswith("._"):  # what macOS leaves beside each file
            continue
        ids = owners(PurePosixPath(file.relative_to(folder).as_posix()[: -len(".npy")]))
        if len(ids) > 1:
            raise StoreError(f"{file} could be the features of {ids[0]!r} or of {ids[1]!r}")
        if not ids:
            unmatched.append(str(file))
        elif files.setdefault(ids[0], file) != file:
            raise StoreError(f"two files are for the video {ids[0]!r}: {files[ids[0]]} and {file}")
    if not files:
        example = f"{store.ids[0]}.npy" if store.ids else "<id>.npy"
        raise StoreError(
            f"no .npy file in {folder} is named after a video of {store.url}, as {example} would be"
        )
    return files, unmatched
