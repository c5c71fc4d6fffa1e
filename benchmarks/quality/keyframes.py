"""How well keyframes stand for a video, beside evenly spaced frames. DINOv2 is the judge."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numpy.typing import NDArray

import vidgraph
from vidgraph.extractors.embeddings.backbones import load_backbone
from vidgraph.extractors.embeddings.frame_network import FrameNetwork
from vidgraph.extractors.runtime.device import Device
from vidgraph.pipeline.stages.frames import FramesSettings
from vidgraph.pipeline.video.sources import open_video

from ..report import Row, main
from .edits import FIRST_SEED, FPS, labels, save, single_shots, splice

JUDGE = "vit_small_patch14_dinov2.lvd142m"
CHOICES: dict[str, dict[str, object]] = {
    "the default": {"count": None},
    "one a shot": {"methods": ["shot"]},
    **{f"count {count}": {"count": count} for count in (4, 8, 12, 16, 32)},
}

Distances = NDArray[np.float32]  # (n, n) between the frames of a video


def _distances(path: Path, judge: FrameNetwork, device: Device) -> Distances:
    features = []
    with open_video(path) as reader, torch.inference_mode():
        frames = (picture.rgb() for picture in reader.walk())
        while batch := list(islice(frames, 16)):
            features.append(judge(device.upload(batch)).cpu())
    unit = torch.nn.functional.normalize(torch.cat(features))
    return (1 - unit @ unit.T).numpy()


def _best(distances: Distances, count: int) -> list[int]:
    """What the judge itself would choose, black frames allowed: k-medoids, greedy and swapped."""
    chosen: list[int] = []
    for _ in range(4 * count):
        chosen = chosen[len(chosen) == count :]
        nearest = distances[chosen].min(0, initial=2)
        chosen.append(int(np.minimum(distances, nearest).sum(1).argmin()))
    return chosen


def _score(distances: Distances, index: NDArray[np.int64], cuts: list[int]) -> list[float]:
    """Count, the mean distance for us, uniform sampling and the judge, and the shots' cover."""
    count, times = len(index), np.arange(len(distances)) / FPS
    uniform = FramesSettings(count=count).positions(times)
    means = [distances[rows].min(0).mean() for rows in (index, uniform, _best(distances, count))]
    covered = [len(set(np.searchsorted(cuts, rows, side="right"))) for rows in (index, uniform)]
    return [count, *means, *covered, len(cuts) + 1]


def _row(work: str, scores: list[list[float]]) -> Row:
    count, ours, uniform, best, our_shots, uniform_shots, shots = np.array(scores).T
    return Row(
        f"{work} ({count.mean():.1f} keyframes)",
        f"{ours.mean():.3f}, in {our_shots.sum():.0f} of {shots.sum():.0f} shots",
        f"uniform {uniform.mean():.3f}, in {uniform_shots.sum():.0f}",
        f"{1 - ours.sum() / uniform.sum():.0%} lower"
        f" (the judge's own choice: {1 - best.sum() / uniform.sum():.0%})",
    )


def run(data: Path) -> Iterator[Row]:
    stages = {name: f"keyframes_{number}" for number, name in enumerate(CHOICES)}
    settings = {
        f"{stages[name]}.{key}": value for name in CHOICES for key, value in CHOICES[name].items()
    }
    real = {path: label["cuts"] for path, label in labels(data).items() if label["cuts"]}
    with TemporaryDirectory() as scratch:
        clips, spliced = single_shots(data), {}
        for seed in range(FIRST_SEED, FIRST_SEED + 4):
            edit = splice(clips, seed)
            path = save(edit.frames, Path(scratch, f"edit{seed}.mp4"))
            spliced[path] = [first for first, _ in edit.joins]
        del clips
        output = Path(scratch, "store")
        vidgraph.extract([*real, *spliced], output, settings=settings, only=[*stages.values()])
        store = vidgraph.open(output)
        device = Device.choose(None, "auto")
        judge = load_backbone(JUDGE, None, device, size=224)
        for group, videos in {"Real": real, "Spliced": spliced}.items():
            distances = {path: _distances(path, judge, device) for path in videos}
            for name, stage in stages.items():
                scores = [
                    _score(distances[path], store[path.stem][f"{stage}/index"], cuts)
                    for path, cuts in videos.items()
                ]
                yield _row(f"{group}, {name}", scores)


if __name__ == "__main__":
    main(run)
