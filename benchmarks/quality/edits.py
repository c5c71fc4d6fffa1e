"""Edits spliced from real single-shot clips, so that every transition is known."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from examples.world.clips import write_video
from vidgraph.pipeline.video.sources import open_video

Frames = NDArray[np.uint8]  # (n, H, W, 3)

FPS = 25
SIZE = (320, 240)
FIRST_SEED = 1000  # thresholds were chosen on seeds below 100
EFFECTS = ("flash", "pan", "shake", "repeats", "low rate", "letterbox", "dim grey")
# The fewest and the most frames that each kind of join overlaps its shots by.
JOINS = {
    "cut": (0, 0),
    "close cuts": (0, 0),
    "dissolve": (6, 30),
    "long dissolve": (31, 75),
    "fade": (6, 30),
    "wipe": (6, 40),
}


@dataclass(frozen=True)
class Edit:
    frames: Frames
    # For each join, the first frame that is not purely the old shot and the first purely new one.
    joins: list[tuple[int, int]]


def labels(data: Path) -> dict[Path, dict[str, Any]]:
    """The real videos of shots.json, each with its "cuts" and perhaps "optional" ones."""
    found = json.loads((data / "shots.json").read_text())
    return {data / "videos" / name: label for name, label in found.items()}


def read_clip(path: Path, limit: int = 300) -> Frames:
    with open_video(path) as reader:
        pictures = zip(range(limit), reader.walk(), strict=False)
        return np.array([picture.thumbnail(*SIZE) for _, picture in pictures])


def single_shots(data: Path) -> list[Frames]:
    return [read_clip(path) for path, label in labels(data).items() if not label["cuts"]]


def davis(data: Path) -> list[Path]:
    """Its 50 shots, each a folder of frames."""
    return sorted((data / "davis" / "JPEGImages" / "480p").iterdir())


def moving_shots(data: Path) -> list[Frames]:
    """Every second shot of DAVIS, played to and fro for 8 s."""
    clips = map(read_clip, davis(data)[1::2])
    return [np.concatenate([clip, clip[-2:0:-1]] * 5)[: 8 * FPS] for clip in clips]


def save(frames: Frames, path: Path) -> Path:
    """As H.264 of everyday quality."""
    return write_video(path, frames, FPS, preset="superfast", crf="23")


def crop(frames: Frames, corners: NDArray[np.float64], share: float) -> Frames:
    """A window of `share` of each side; (n, 2) `corners` run from 0 to 1 across the free room."""
    size = np.array(frames.shape[2:0:-1])
    boxes = np.hstack([corners * (1 - share), corners * (1 - share) + share]).clip(0, 1)
    return np.array(
        [
            Image.fromarray(frame).resize(tuple(size), Image.Resampling.BILINEAR, tuple(box))
            for frame, box in zip(frames, boxes * np.tile(size, 2), strict=True)
        ]
    )


def disturb(frames: Frames, effect: str, rng: np.random.Generator) -> Frames:
    """One shot with something in it that is not a cut."""
    steps = np.arange(len(frames))
    moment = rng.integers(8, len(frames) - 12)
    if effect == "flash":
        lit = frames.astype(np.float32)
        length = rng.integers(1, 4)
        lit[moment : moment + length] *= rng.uniform(1.5, 3)
        lit[moment : moment + length] += rng.uniform(40, 220)
        return lit.clip(0, 255).astype(np.uint8)
    if effect == "pan":  # a whole picture's width in 5 to 12 frames
        travel = ((steps - moment) / rng.integers(5, 13)).clip(0, 1)
        return crop(frames, np.stack([travel, np.full(len(steps), 0.5)], axis=1), 0.5)
    if effect == "shake":
        return crop(frames, rng.normal(0.5, 0.17, (len(steps), 2)).clip(0, 1), 0.8)
    if effect in ("repeats", "low rate"):
        hold = rng.integers(2, 4) if effect == "repeats" else rng.integers(5, 9)
        return frames[steps // hold * hold]
    if effect == "letterbox":
        boxed, bar = frames.copy(), frames.shape[1] // 6
        boxed[:, :bar] = boxed[:, -bar:] = 0
        return boxed
    if effect == "dim grey":
        return (0.35 * frames.mean(3, keepdims=True)).astype(np.uint8).repeat(3, axis=3)
    raise ValueError(f"Unknown effect {effect!r}; choose from {EFFECTS}")


def wipe_order(height: int, width: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """(H, W): when a wipe of a random shape reaches each pixel, from 0 to 1."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    bars = [x, x, y, x + y, x - y]
    doors_and_irises = [abs(x), abs(y), np.hypot(x * width, y * height), np.maximum(abs(x), abs(y))]
    shapes = [*bars, *doors_and_irises, np.arctan2(x, y)]
    order = shapes[rng.integers(len(shapes))] * rng.choice([-1, 1])
    return (order - order.min()) / np.ptp(order)


def blend(old: Frames, new: Frames, join: str, rng: np.random.Generator) -> Frames:
    """The frames in which two shots overlap."""
    share = np.linspace(0, 1, len(old) + 2, dtype=np.float32)[1:-1, None, None, None]
    if join == "wipe":
        soft = rng.choice([0.01, 0.15])
        order = wipe_order(*old.shape[1:3], rng).astype(np.float32)[..., None]
        share = ((share * (1 + soft) - order) / soft).clip(0, 1).astype(np.float32)
    rest = 1 - share
    if join == "fade":  # through black
        rest, share = (2.2 * rest - 1.2).clip(0), (2.2 * share - 1.2).clip(0)
    return (rest * old + share * new).round().astype(np.uint8)


def splice(
    clips: Sequence[Frames],
    seed: int,
    shots: int = 8,
    effects: Sequence[str] = (),
    join: str = "cut",
) -> Edit:
    """Excerpts of different clips, 1 to 8 s long where the clip allows, one after another.

    With "close cuts", every second excerpt lasts two to four frames.
    """
    rng = np.random.default_rng(seed)
    shortest, longest = JOINS[join]
    pieces, spans = [clips[0][:0]], []
    for place, choice in enumerate(rng.permutation(len(clips))[:shots]):
        clip = clips[choice]
        overlap = int(rng.integers(shortest, longest + 1)) if place and longest else 0
        length = min(len(clip), int(FPS * 8 ** rng.random()) + 2 * longest)
        if join == "close cuts" and place % 2:
            length = rng.choice([2, 2, 3, 4])
        first = rng.integers(len(clip) - length + 1)
        shot = clip[first : first + length]
        if effects:
            shot = disturb(shot, rng.choice(effects), rng)
        if length_so_far := sum(map(len, pieces)):
            spans.append((length_so_far - overlap, length_so_far))
        last = pieces.pop()
        kept = len(last) - overlap
        pieces += [last[:kept], blend(last[kept:], shot[:overlap], join, rng), shot[overlap:]]
    return Edit(np.concatenate(pieces), spans)
