"""What happens in the world's videos, and how it is filmed."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .shapes import COLOURS, KINDS, SIZE, Shape, draw

MOVES = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1), "nowhere": (0, 0)}
TRAVEL = 48  # pixels in one scene
FPS = 8


class Actor(NamedTuple):
    kind: str
    colour: str
    move: str
    x: float  # the centre, half-way through the scene
    y: float
    radius: float

    def at(self, time: float) -> Shape:
        """`time` runs from 0 to 1 through the scene."""
        dx, dy = np.multiply(MOVES[self.move], TRAVEL * (time - 0.5))
        return Shape(self.kind, COLOURS[self.colour], self.x + dx, self.y + dy, self.radius)


def _place(kind: str, colour: str, move: str, radius: float, rng: np.random.Generator) -> Actor:
    margin = radius + np.abs(MOVES[move]) * TRAVEL / 2
    x, y = rng.uniform(margin, SIZE - margin)
    return Actor(kind, colour, move, x, y, radius)


def _apart(a: Actor, b: Actor) -> bool:
    pairs = ((a.at(time), b.at(time)) for time in np.linspace(0, 1, 9))
    return all(max(abs(p.x - q.x), abs(p.y - q.y)) > p.radius + q.radius for p, q in pairs)


def crowd(rng: np.random.Generator) -> list[Actor]:
    """One scene: one to three shapes, unlike in kind and colour, each going its own way."""
    count = rng.integers(1, 4)
    kinds, colours = (rng.permutation(list(pool))[:count].tolist() for pool in (KINDS, COLOURS))
    moves = rng.choice(list(MOVES), count).tolist()
    while True:
        cast = zip(kinds, colours, moves, strict=True)
        actors = [_place(*part, rng.uniform(10, 15), rng) for part in cast]
        if all(_apart(a, b) for a, b in combinations(actors, 2)):
            return actors


def story(rng: np.random.Generator) -> list[Actor]:
    """The one large shape of each of three scenes."""
    looks = rng.permutation(list(product(KINDS, COLOURS)))[:3].tolist()
    return [
        _place(kind, colour, str(rng.choice(list(MOVES))), rng.uniform(26, 34), rng)
        for kind, colour in looks
    ]


def film(
    scenes: Sequence[Sequence[Actor]], length: int, rng: np.random.Generator
) -> Iterator[NDArray[np.uint8]]:
    """`length` frames of each scene, with a cut to a new background between scenes."""
    for actors in scenes:
        background = rng.integers(2**32)
        for time in np.linspace(0, 1, length):
            yield draw([actor.at(time) for actor in actors], np.random.default_rng(background))[0]
