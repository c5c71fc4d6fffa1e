"""A .npy file for each video: of any array, or as OVP and VRET read them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..reader import Record
from ..training.arranging import DERIVED, Arrangement
from .floats import as_float32
from .output import Output, Unfit

VRET_FRAMES, VRET_NODES = 32, 20


def write_npy(records: Iterable[Record], output: Output, array: str) -> None:
    """Types are kept. A table belongs to no video, so it is one file."""
    if array in output.store.tables:
        return _save(output.path(f"{array.partition('/')[2]}.npy"), output.store.tables[array])
    for record in records:
        values = Arrangement(record, None, None).array(array) if array in DERIVED else record[array]
        _save(output.path(f"{output.name(record.id)}.npy"), values)


def _save(path: Path, array: NDArray[Any]) -> None:
    if array.dtype.kind == "T":  # NumPy would pickle text of varying width
        array = np.array(array.tolist(), str).reshape(array.shape)
    np.save(path, array, allow_pickle=False)


def write_ovp(records: Iterable[Record], output: Output) -> None:
    """The folders keep the names that the loader has built in, whichever networks filled them."""
    for record in records:
        name = output.name(record.id)
        if record.shape("appearance/features")[0] != record.shape("motion/features")[0]:
            raise Unfit(f"video {record.id!r} has unequal numbers of appearance and motion rows")
        for folder, stage in ("resnet200", "appearance"), ("i3d.rgb", "motion"):
            features = as_float32(record[f"{stage}/features"])
            np.save(output.path(f"{folder}/{name}.mp4.npy"), features)


def write_vret(records: Iterable[Record], output: Output) -> None:
    """Nodes (T, 20, D + 300), a region feature then its label's vector, and graphs (T, 20, 20)."""
    vectors = output.store.tables["vectors/labels"]
    for record in records:
        name, top = output.name(record.id), Arrangement(record, VRET_NODES, None)
        # Given more frames, the loader would draw different ones for the nodes and for the graph.
        count = record.shape("frames/index")[0]
        kept = min(count, VRET_FRAMES)
        rows = (2 * np.arange(kept) + 1) * count // (2 * kept)
        features, labels, valid, graph = (
            top.array(array)[rows if kept < count else slice(None)]
            for array in ("objects/features", "objects/labels", "objects/valid", "graph/adjacency")
        )
        nodes = np.concatenate([as_float32(features), vectors[labels]], -1, dtype=np.float32)
        nodes[~valid] = 0
        if lacking := VRET_NODES - valid.shape[1]:
            none, more = (0, 0), (0, lacking)
            nodes, graph = np.pad(nodes, (none, more, none)), np.pad(graph, (none, more, more))
        np.save(output.path(f"scene_node/{name}.npy"), nodes)
        np.save(output.path(f"scene_v_graph/{name}.npy"), graph)
