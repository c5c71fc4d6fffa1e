"""A full-size network of each family against its stock library in float32, with seeded weights.

Both sides go from uint8 frames in memory to results in memory, each with its own preprocessing.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from vidgraph.extractors.optimize.dead_leaves import dead_leaves
from vidgraph.manifests.entry import Entry
from vidgraph.pipeline.runtime import Runtime
from vidgraph.pipeline.stage import Video, WindowStage

from ..families import FAMILIES
from ..report import Row, main, seconds

# Frames or windows in a batch on a CPU. A GPU gets 32 frames, or 8 windows.
TIMED = {
    "ResNet-50, timm": 16,
    "DINOv2 S/14": 16,
    "CLIP B/32": 16,
    "CLIP B/32, OpenCLIP": 16,
    "SigLIP B/16": 8,
    "RT-DETR R50": 2,
    "OWLv2 B/16": 2,
    "Faster R-CNN": 2,
    "Mask R-CNN": 2,
    "S3D": 2,
    "VideoMAE-B": 2,
}


@torch.inference_mode()
def _seconds_each(compute: Callable[[Any], Any], batch: Any, rounds: int) -> float:
    """The best of some passes after the first."""

    def fetch() -> None:
        tree_map_only(torch.Tensor, torch.Tensor.cpu, compute(batch))

    return min([seconds(fetch) for _ in range(1 + rounds)][1:]) / len(batch)


def measure(name: str, where: str, frames: Any = None) -> Row:
    torch.manual_seed(0)
    frames, rounds = (
        dead_leaves(4, 360, 640) if frames is None else frames,
        1 + 2 * (where != "cpu"),
    )
    with tempfile.TemporaryDirectory() as folder:
        family = FAMILIES[name](Path(folder), False)
        stage: Any = family.stage("stage", family.stage.Settings(**family.settings))
        window = (stage.window,) if isinstance(stage, WindowStage) else ()
        count = TIMED.get(name, 2) if where == "cpu" else 8 if window else 32
        batch = np.resize(frames, (count, *window, *frames.shape[1:]))
        family.model.to(where)
        theirs = _seconds_each(family.stock, batch, rounds)
        family.model.to("meta")
        with closing(Runtime(stage.vocabulary(), where)) as stage.runtime:
            stage.setup()
            device, video = stage.runtime.device("auto"), Video(Entry("id", "path"))

            def compute(batch: Any) -> Any:
                pixels = device.upload(list(batch.reshape(-1, *batch.shape[-3:])))
                if window:
                    return stage.compute(stage.prepare(pixels).unflatten(0, batch.shape[:2]))
                return stage.compute_for(pixels, [(video, 0)] * len(batch))

            ours = _seconds_each(compute, batch, rounds)
    each = f"{ours * 1e3:.3g} ms a {'window' if window else 'frame'}"
    return Row(name, each, f"{theirs * 1e3:.4g} ms, stock float32", f"{theirs / ours:.1f}x")


def run(data: Path) -> Iterator[Row]:
    from vidgraph import read_frames

    frames = read_frames(data / "videos" / "bikes.mp4", count=16).pixels
    for name in TIMED:
        if "R-CNN" not in name:  # `rcnn` times them
            yield measure(name, "cpu", frames)


if __name__ == "__main__":
    main(run)
