"""How busy a worker keeps a device that computes behind its back, as a GPU does.

The stand-in takes 70 ms for a video's 32 frames, and gives made-up objects. All else is real:
decoding, batching, tracks, graphs and the store. The frames are small, so that two cores can
decode them as fast as a GPU's host decodes large ones. Tracks and graphs need more cores than two.
"""

import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

import vidgraph
from vidgraph.extractors.runtime.device import Device, Mark
from vidgraph.extractors.tracking.appearance import BANDS, WIDTH
from vidgraph.pipeline.stages.appearance import AppearanceStage
from vidgraph.pipeline.stages.objects import ObjectsStage

from ..report import Row, main
from ..seeded import SIZES, write_corpus

VIDEOS, WARM, FRAMES, SLOTS, THINGS = 250, 50, 32, 20, 6
SECONDS = {"appearance": 0.005, "objects": 0.065}  # a video


class StandIn:
    def __init__(self) -> None:
        self.free_at = 0.0
        # For each call: when it starts, how long it takes, and the feeding thread's own time.
        self.calls: list[tuple[float, float, float]] = []

    def give(self, stage: str, frames: int) -> None:
        start, length = max(self.free_at, time.perf_counter()), SECONDS[stage] * frames / FRAMES
        self.free_at = start + length
        self.calls.append((start, length, time.thread_time()))


class Later(Mark):
    def __init__(self, card: StandIn) -> None:
        self.time = max(card.free_at, time.perf_counter())

    def is_reached(self) -> bool:
        return time.perf_counter() >= self.time

    def wait(self) -> None:
        time.sleep(max(0, self.time - time.perf_counter()))


@cache
def _objects(height: int, width: int) -> dict[str, Any]:
    """A few people and things that drift, and doubtful boxes in the other slots."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 0.5, (SLOTS, 2)) + np.linspace(0, 0.1, FRAMES)[:, None, None]
    boxes = np.concatenate([corners, corners + rng.uniform(0.1, 0.4, (SLOTS, 2))], 2)
    rows = {
        "scores": np.float32(np.where(np.arange(SLOTS) < THINGS, 0.99, 0.1)),
        "labels": np.resize(np.int32([1, 1, 2, 18, 62, 47]), SLOTS),
        "valid": np.ones(SLOTS, bool),
        "features": np.float16(rng.random((SLOTS, 2048))),
        "descriptors": np.float16(rng.normal(0, WIDTH**-0.5, (SLOTS, BANDS * WIDTH))),
    }
    still = {name: np.stack([row] * FRAMES) for name, row in rows.items()}
    return still | {"boxes": np.float32(boxes * [width, height, width, height])}


def run(data: Path) -> Iterator[Row]:
    networks: dict[str, Any] = {"appearance": {}, "objects": {}}
    graphs = networks | {"tracks": {"check": False}, "graph": {}}
    for work, recipe in ("Appearance and objects", networks), ("With tracks and graphs", graphs):
        busy, each = measure(recipe)
        yield Row(
            work, f"{busy:.0%} busy", "", f"{each * 1e3:.1f} ms a video on the feeding thread"
        )


def measure(recipe: dict[str, Any]) -> tuple[float, float]:
    """The share of the time that the device works, and the feeding thread's seconds a video."""
    card = StandIn()

    def objects(_: Any, pixels: Any, frames: Any) -> dict[str, Any]:
        card.give("objects", len(pixels))
        rows = [number for _, number in frames]
        return {name: values[rows] for name, values in _objects(*pixels.shape[1:3]).items()}

    def appearance(_: Any, pixels: Any) -> dict[str, Any]:
        card.give("appearance", len(pixels))
        return {"features": torch.ones(len(pixels), 2048, dtype=torch.half)}

    def stands_in(stage: type, **methods: Any) -> Any:
        return mock.patch.multiple(stage, setup=lambda _: None, files=lambda _: {}, **methods)

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.multiple(Device, runs_ahead=True, mark=lambda _: Later(card)),
        stands_in(ObjectsStage, compute_for=objects),
        stands_in(AppearanceStage, compute=appearance),
    ):
        small = [(height // 8 * 2, width // 8 * 2) for height, width in SIZES]
        videos = write_corpus(Path(folder), VIDEOS, FRAMES, small)
        outcome = vidgraph.extract(videos, f"{folder}/store.zarr", recipe, device="cpu")
        assert outcome.extracted == VIDEOS, outcome.failures
    starts, lengths, own = np.array(card.calls).T
    first = np.searchsorted(lengths.cumsum(), WARM * sum(SECONDS.values()))
    busy = lengths[first:].sum() / (card.free_at - starts[first])
    return busy, (own[-1] - own[first]) / (VIDEOS - WARM)


if __name__ == "__main__":
    main(run)
