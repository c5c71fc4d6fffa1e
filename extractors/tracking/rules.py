"""The two rules that score a box as the continuation of a track."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..objects.boxes import centre, iou, sides, size, stabilise
from .appearance import fit_metric, unit
from .sightings import Sightings

# Weights are in units of cosine. They are round values from ranges over which the results of
# benchmarks/quality/tracks.py barely move; _RELABEL comes from looking at other videos.
_OVERLAP = 0.25  # of IoU, when λ is 1
_SHARPNESS = 5.0  # the power that IoU is raised to after a long gap
_STRAY = 0.15  # of the log of the squared distance from the expected place, in reaches
_UPRIGHT = 2.0  # a miss up or down counts so many times one to the side
_JITTER = 0.2  # the reach at once, in sizes
_SWERVE, _HASTE = 0.3, 0.5  # what it grows by in a second: sizes, and a share of the speed
_SPEED = 2.0  # and more sizes a second, while the velocity is unknown
_FOCUS = 0.05  # of the log of the reach: a sharp guess that comes true says more
_TURN = 0.1  # of the log of the squared difference between the velocities before and after
_GROWTH = 0.6  # of the log of the change in size
_RELABEL = 0.4  # for another label: detectors do waver between car and truck
_LINK = 0.05  # for any link
_MISSED = 0.1  # for a track that has been missing for a second: it may have left
_YOUNG = 0.05  # for a track of one box, so that a stray box does not take over an identity
_DENSE = 0.5  # seconds between frames that these weights suit
_COAST = 4.0  # seconds over which a velocity is trusted
_STEADY = 0.5  # seconds over which it is averaged
_MEMORY, _MOST_NEW = 2.0, 0.2  # a look is averaged over so many seconds, or over five sightings


@dataclass
class Tracks:
    """What is remembered of n tracks. A box just seen is a track with no past.

    In a sweep backwards, "last" means earliest, but velocities still point forwards in time.
    """

    look: NDArray  # (n, d) unit vectors
    boxes: NDArray  # (n, 3, 4) when last seen, in each of the `_views`
    velocity: NDArray  # (n, 3, 2) pixels a second, in the same views
    watched: NDArray  # (n,) seconds from the first sighting to the last
    count: NDArray  # (n,) sightings
    time: NDArray  # (n,) of the last
    step: NDArray  # (n,) how many distinct frames came before the last
    shot: NDArray
    label: NDArray

    def __getitem__(self, rows: NDArray) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})

    def __setitem__(self, rows: NDArray, other: Self) -> None:
        for name, array in vars(self).items():
            array[rows] = getattr(other, name)


def _views(seen: Sightings) -> NDArray:
    """(T, N, 3, 4) boxes: as filmed, without the camera's pans and zooms, and without its pans.

    What the camera follows stays put in the first, and scenery in the second. A camera that is
    carried along seems to zoom, but those who walk with it keep their size: they suit the third.
    """
    camera = seen.camera[seen.distinct].astype(float)
    scale, shift = camera[:, :1], camera[:, 1:]
    # The size of the frame is not stored, but the boxes roughly show it.
    middle = seen.boxes[..., 2:].max((0, 1), initial=0) / 2
    pans = (middle - shift[:-1]) * scale[1:] / scale[:-1] + shift[1:] - middle
    panned = np.cumsum(np.vstack([[0, 0], pans]), axis=0)[seen.steps]
    level = seen.boxes - np.tile(panned, 2)[:, None]
    return np.stack([seen.boxes, stabilise(seen.boxes, seen.camera), level], 2)


class Rule:
    """VGT's (Xiao et al., 2022): cosine of RoI features + λ·IoU, with the last box alone."""

    least = 0.8  # a box that scores no more starts a new identity
    directions: tuple[int, ...] = (1,)  # in time, of each sweep through the video

    def __init__(self, seen: Sightings, usable: NDArray, iou_weight: float) -> None:
        self.seen = seen
        self.iou_weight = iou_weight
        self._views = _views(seen)

    def embed(self, looks: NDArray) -> NDArray:
        return unit(looks.astype(np.float32))

    def start(self, t: int | NDArray, slots: NDArray) -> Tracks:
        """The boxes in `slots` of frame `t`, or each in its own frame."""
        n, t = len(slots), np.broadcast_to(t, slots.shape)
        boxes = self._views[t, slots]
        return Tracks(
            look=self.embed(self.seen.looks[t, slots]),
            boxes=boxes,
            velocity=np.zeros_like(boxes[..., :2]),
            watched=np.zeros(n),
            count=np.ones(n, int),
            time=self.seen.times[t],
            step=self.seen.steps[t],
            shot=self.seen.shots[t],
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
    """Cosine + λ·IoU too, with both terms adapted to the video and to the time between frames."""

    least = 0.0
    directions = (1, -1, 1)

    def __init__(self, seen: Sightings, usable: NDArray, iou_weight: float) -> None:
        super().__init__(seen, usable, iou_weight)
        self._metric = fit_metric(seen.looks, usable, seen.distinct)
        self._is_certain = bool((seen.scores[usable] >= 1).all())

    def embed(self, looks: NDArray) -> NDArray:
        return self._metric(looks)

    def score(self, old: Tracks, new: Tracks) -> NDArray:
        relabelled = old.label[:, None] != new.label
        steps = np.maximum(abs(new.step - old.step[:, None]), 1)
        elapsed = abs(new.time - old.time[:, None])
        unseen = elapsed * (1 - 1 / steps)
        # Between sparse frames things turn and stop. Among a detector's phantoms, allowing for that
        # makes more wrong links than right ones.
        slack = np.maximum(self._is_certain * elapsed / steps / _DENSE, 1)
        place = np.where(old.shot[:, None] == new.shot, self._place(old, new, slack[..., None]), 0)
        young = 1 / old.count[:, None] + 1 / new.count
        doubt = _LINK / slack + _MISSED * np.minimum(unseen, 1) + _YOUNG * young
        return old.look @ new.look.T + self.iou_weight * place - _RELABEL * relabelled - doubt

    def _place(self, old: Tracks, new: Tracks, slack: NDArray) -> NDArray:
        """(old, new): IoU with where each track should be by now, less what it misses by."""
        ahead = (new.time - old.time[:, None])[..., None]
        elapsed = abs(ahead)
        coast = np.sign(ahead) * _COAST * -np.expm1(-elapsed / _COAST)
        # How well each side knows its velocity, from 0 to 1.
        first, second = (each.watched / (each.watched + 0.1) for each in (old, new))
        first, second = first[:, None, None], second[:, None]
        before, after = old.velocity[:, None], new.velocity
        share = second / (first + second + 1e-6)
        velocity = before + share[..., None] * (after - before)
        shift = velocity * coast[..., None]
        expected, found = old.boxes[:, None] + np.concatenate([shift, shift], -1), new.boxes
        # After a long gap a partial overlap is chance; an exact one is a thing that stood still.
        overlap = iou(expected, found) ** (_SHARPNESS - (_SHARPNESS - 1) / (1 + elapsed))
        scale = (size(old.boxes)[:, None] + size(found)) / 2
        speed = _length(velocity) / scale
        drift = _SWERVE * slack + _HASTE * speed + _SPEED * (1 - first) * (1 - second)
        reach = _JITTER + drift * elapsed
        miss = _length((centre(found) - centre(old.boxes)[:, None] - shift) * [1, _UPRIGHT])
        stray = _STRAY * np.log1p(np.square(miss / (scale * reach)))
        turn = first * second * np.log1p(np.square(_length(after - before) / scale / (0.5 + drift)))
        # The side that changed less: a stride, a turn or an occlusion changes only one.
        change = abs(np.log(sides(found)) - np.log(sides(old.boxes))[:, None])
        growth = np.minimum(change[..., 0], change[..., 1]) * np.sqrt(slack) / (1 + elapsed)
        focus = _FOCUS * np.maximum(-np.log(reach), 0)
        # Whichever view suits the pair best counts.
        return (_OVERLAP * overlap + focus - stray - _TURN * turn - _GROWTH * growth).max(-1)

    def extend(self, old: Tracks, new: Tracks) -> Tracks:
        elapsed = np.maximum(abs(new.time - old.time), 1e-3)
        count = old.count + 1
        ahead = elapsed * np.sign(new.step - old.step)
        moved = (centre(new.boxes) - centre(old.boxes)) / ahead[:, None, None]
        trust = elapsed / (elapsed + np.minimum(old.watched + 0.1, _STEADY))
        share = np.maximum(1 / count, np.minimum(elapsed / _MEMORY, _MOST_NEW))
        return replace(
            new,
            look=unit(old.look + share[:, None].astype(np.float32) * (new.look - old.look)),
            velocity=old.velocity + trust[:, None, None] * (moved - old.velocity),
            watched=old.watched + elapsed,
            count=count,
        )


def _length(vectors: NDArray) -> NDArray:
    return np.sqrt(np.square(vectors[..., 0]) + np.square(vectors[..., 1]))
