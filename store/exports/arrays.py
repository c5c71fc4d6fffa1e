"""The .npy files, one a video, that OVP and VRET read."""

from collections.abc import Iterable

import numpy as np

from ..reader import Record
from ..training.arranging import Arrangement
from .formats import Unfit
from .output import Output

VRET_FRAMES, VRET_NODES = 32, 20


def write_ovp(records: Iterable[Record], output: Output) -> None:
    """The folders keep the names that the loader has built in, whichever networks filled them."""
    for record in records:
        name = output.name(record.id)
        if record.shape("appearance/features")[0] != record.shape("motion/features")[0]:
            raise Unfit(f"video {record.id!r} has unequal numbers of appearance and motion rows")
        for folder, stage in ("resnet200", "appearance"), ("i3d.rgb", "motion"):
            features = record[f"{stage}/features"].astype(np.float32)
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
            top.array(array)[rows]
            for array in ("objects/features", "objects/labels", "objects/valid", "graph/adjacency")
        )
        nodes = np.concatenate([features, vectors[labels]], -1, dtype=np.float32)
        nodes[~valid] = 0
        none, more = (0, 0), (0, VRET_NODES - valid.shape[1])
        np.save(output.path(f"scene_node/{name}.npy"), np.pad(nodes, (none, more, none)))
        np.save(output.path(f"scene_v_graph/{name}.npy"), np.pad(graph, (none, more, more)))
