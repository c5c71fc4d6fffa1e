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


def splice(
    clips: Sequence[Frames],
    seed: int,
    shots: int = 8,
    effects: Sequence[str] = (),
    joins: Sequence[str] = ("cut",),
) -> Edit:
    """Excerpts of different clips, 1 to 8 s long where the clip allows, one after another."""
    rng = np.random.default_rng(seed)
    pieces, spans = [clips[0][:0]], []
    for choice in rng.permutation(len(clips))[:shots]:
        clip, join = clips[choice], rng.choice(joins)
        overlap = 0 if join == "cut" or len(pieces) == 1 else int(rng.integers(6, 31))
        length = min(len(clip), int(FPS * 8 ** rng.random()) + (0 if joins == ("cut",) else 60))
        first = rng.integers(len(clip) - length + 1)
        shot = clip[first : first + length]
        if effects:
            shot = disturb(shot, rng.choice(effects), rng)
        if length_so_far := sum(map(len, pieces)):
            spans.append((length_so_far - overlap, length_so_far))
        last = pieces.pop()
        kept = len(last) - overlap
        new = np.linspace(0, 1, overlap + 2, dtype=np.float32)[1:-1, None, None, None]
        old = 1 - new
        if join == "fade":  # through black
            old, new = (2.2 * old - 1.2).clip(0), (2.2 * new - 1.2).clip(0)
        blend = (old * last[kept:] + new * shot[:overlap]).round().astype(np.uint8)
        pieces += [last[:kept], blend, shot[overlap:]]
    return Edit(np.concatenate(pieces), spans)
