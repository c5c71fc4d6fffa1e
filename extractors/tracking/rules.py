"""The two rules that score a box as the continuation of a track."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from ..boxes import centre, iou, sides, size, stabilise
from .appearance import fit_metric, unit
from .sightings import Sightings

P = dict(
    lam=0.5,
    mu=0.15,
    s0=0.15,
    v=0.7,
    sz=0.5,
    coast=1.0,
    vt=0.5,
    mem=0.1,
    mt=2.0,
    least=0.1,
    lab=0.3,
    fade=1.0,
    new=2.0,
    age=0.0,
)


@dataclass
class Tracks:
    """What is remembered of n tracks. A box just seen is a track with no past."""

    look: NDArray  # (n, d) unit vectors
    boxes: NDArray  # (n, 2, 4) when last seen: in the frame, and in the shot's first frame
    velocity: NDArray  # (n, 2, 2) pixels a second, in the same two views
    watched: NDArray  # (n,) seconds from the first sighting to the last
    count: NDArray  # (n,) sightings
    time: NDArray  # (n,) of the last
    shot: NDArray
    label: NDArray

    def __getitem__(self, rows: NDArray) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})

    def __setitem__(self, rows: NDArray, other: Self) -> None:
        for name, array in vars(self).items():
            array[rows] = getattr(other, name)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            **{name: np.concatenate([a, getattr(other, name)]) for name, a in vars(self).items()}
        )


class Rule:
    """VGT's (Xiao et al., 2022): cosine of RoI features + λ·IoU, with the last box alone."""

    least = 0.8  # a box that scores no more starts a new identity

    def __init__(self, seen: Sightings, confident: NDArray, iou_weight: float) -> None:
        self.seen = seen
        self.iou_weight = iou_weight
        self._views = np.stack([seen.boxes, stabilise(seen.boxes, seen.camera)], 2).astype(float)

    def embed(self, looks: NDArray) -> NDArray:
        return unit(looks.astype(np.float32))

    def start(self, t: int, slots: NDArray) -> Tracks:
        n = len(slots)
        return Tracks(
            look=self.embed(self.seen.looks[t, slots]),
            boxes=self._views[t, slots],
            velocity=np.zeros((n, 2, 2)),
            watched=np.zeros(n),
            count=np.ones(n, int),
            time=np.full(n, self.seen.times[t]),
            shot=np.full(n, self.seen.shots[t]),
            label=self.seen.labels[t, slots],
        )

    def score(self, old: Tracks, new: Tracks) -> NDArray:
        """(old, new): higher is likelier the same object."""
        overlap = iou(old.boxes[:, None, 0], new.boxes[None, :, 0])
        return old.look @ new.look.T + self.iou_weight * overlap

    def extend(self, old: Tracks, new: Tracks) -> Tracks:
        """Row by row, `old` after it was seen again as `new`."""
        return new


class AdaptiveRule(Rule):
    def __init__(self, seen: Sightings, confident: NDArray, iou_weight: float) -> None:
        super().__init__(seen, confident, iou_weight)
        self._metric = fit_metric(seen.looks, confident)
        self.least = P["least"]

    def embed(self, looks: NDArray) -> NDArray:
        return self._metric(looks)

    def score(self, old: Tracks, new: Tracks) -> NDArray:
        elapsed = (new.time[None] - old.time[:, None])[..., None]
        coast = P["coast"] * -np.expm1(-elapsed / P["coast"])
        expected = old.boxes[:, None] + np.tile(old.velocity, 2)[:, None] * coast[..., None]
        found = new.boxes[None]
        reach = (
            (size(expected) + size(found))
            / 2
            * (P["s0"] + P["v"] * elapsed * np.where(old.count > 1, 1, P["new"])[:, None, None])
        )
        stray = np.square(centre(found) - centre(expected)).sum(-1) / reach**2
        growth = abs(np.log(sides(found) / sides(expected))).min(-1)
        place = (
            P["lam"] * iou(expected, found)
            - P["mu"] * np.log1p(stray)
            - P["sz"] * growth / (1 + P["fade"] * elapsed)
            - P["age"] * np.log1p(elapsed)
        ).max(-1)
        same_shot = old.shot[:, None] == new.shot
        return (
            old.look @ new.look.T + same_shot * place - P["lab"] * (old.label[:, None] != new.label)
        )

    def extend(self, old: Tracks, new: Tracks) -> Tracks:
        elapsed = np.maximum(new.time - old.time, 1e-3)
        watched, count = old.watched + elapsed, old.count + 1
        step = (centre(new.boxes) - centre(old.boxes)) / elapsed[:, None, None]
        trust = (elapsed / (elapsed + np.minimum(old.watched + 0.1, P["vt"])))[:, None, None]
        share = np.maximum(1 / count, np.minimum(elapsed / P["mt"], P["mem"]))[:, None].astype(
            np.float32
        )
        look = unit(old.look + share * (new.look - old.look))
        velocity = old.velocity + trust * (step - old.velocity)
        return Tracks(look, new.boxes, velocity, watched, count, new.time, new.shot, new.label)
