"""A small temporal convolution that reads the cues. `benchmarks/transitions` trains it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from .alignment import Floats
from .cues import REACHES, cues
from .measures import Measures

WEIGHTS = Path(__file__).with_name("transitions.safetensors")
DILATIONS = (1, 2, 4, 8, 16, 2, 1)
_RATES = (3, 50)  # the frame rates that it was trained on
_CHUNK = 1024
_MARGIN = 3 * REACHES[-1]  # more than the cues and the layers see between them


class Chances(NamedTuple):
    """(n,) for each frame."""

    cut: Floats  # that it follows a cut
    inside: Floats  # that it is part of a gradual transition
    middle: Floats  # and of its middle half


@cache
def _weights() -> dict[str, Floats]:
    return {name: array.astype(np.float32) for name, array in load_file(WEIGHTS).items()}


def forward(inputs: Floats, weights: Mapping[str, Floats]) -> Floats:
    """(n, 3) log-odds for (n, C) cues."""

    def layer(number: int, values: Floats) -> Floats:
        return values @ weights[f"{number}.weight"].T + weights[f"{number}.bias"]

    state = np.maximum(layer(0, inputs), 0)
    for number, gap in enumerate(DILATIONS, 1):
        padded = np.pad(state, ((gap, gap), (0, 0)))
        around = np.hstack([padded[: -2 * gap], state, padded[2 * gap :]])
        state = state + np.maximum(layer(number, around), 0)
    return layer(len(DILATIONS) + 1, state)


def chances_of(measures: Measures, rate: float) -> Chances:
    """For n frames at `rate` a second."""
    pace = max(1, round(rate / _RATES[1]))
    thinned = _thinned(measures, pace) if pace > 1 else measures
    parts = []
    for first in range(0, len(thinned), _CHUNK):
        lead = min(first, _MARGIN)
        inputs = cues(thinned[first - lead : first + _CHUNK + _MARGIN], np.clip(rate, *_RATES))
        parts.append(forward(inputs, _weights())[lead : lead + _CHUNK])
    odds = np.exp(np.concatenate(parts).clip(max=30))
    return Chances(*(odds / (1 + odds)).repeat(pace, axis=0)[: len(measures)].T)


def _thinned(measures: Measures, pace: int) -> Measures:
    """The last of each `pace` rows, with what happened since the last of those before."""
    firsts = np.arange(0, len(measures), pace)
    thinned = measures[np.minimum(firsts + pace, len(measures)) - 1]
    for name, total in (("move", np.add), ("mismatch", np.maximum), ("residual", np.maximum)):
        thinned[name] = total.reduceat(measures[name], firsts)
    thinned["move"][:, 0] = thinned["move"][:, 0].clip(-0.5, 0.5)
    return thinned
