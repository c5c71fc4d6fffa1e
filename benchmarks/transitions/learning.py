"""Fitting the network of `vidgraph.extractors.shots.network` to measured programmes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from vidgraph.extractors.shots.alignment import Floats
from vidgraph.extractors.shots.cues import cues
from vidgraph.extractors.shots.cuts import SAME_SCENE
from vidgraph.extractors.shots.gradual import runs
from vidgraph.extractors.shots.measures import Measures, unlike
from vidgraph.extractors.shots.network import DILATIONS

Lesson = tuple[Measures, NDArray[np.float64], float]  # with the place and rate of a `Programme`

WIDTH, EPOCHS = 48, 12
_BATCH = 2048  # frames
_SHORT = 32  # frames of the excerpts that stand for short videos


class Network(nn.ModuleList):
    def __init__(self, inputs: int) -> None:
        inner = [nn.Linear(3 * WIDTH, WIDTH) for _ in DILATIONS]
        super().__init__([nn.Linear(inputs, WIDTH), *inner, nn.Linear(WIDTH, 3)])

    def forward(self, inputs: Tensor) -> Tensor:
        """(B, n, 3) log-odds for (B, n, C) cues."""
        state = self[0](inputs).relu()
        for number, gap in enumerate(DILATIONS, 1):
            padded = F.pad(state, (0, 0, gap, gap))
            around = torch.cat([padded[:, : -2 * gap], state, padded[:, 2 * gap :]], 2)
            state = state + self[number](around).relu()
        return self[-1](state)


def targets(measures: Measures, place: NDArray[np.float64]) -> Floats:
    """(n, 3) truths, in the order of the network's outputs."""
    share, before = place % 1, np.r_[place[0], place[:-1]]
    truths = np.zeros((len(place), 3), np.float32)
    truths[:, 0] = (place != before) & (share == 0) & (before % 1 == 0)
    for first, stop in runs(share > 0):
        ends = np.array([[first - 1], [stop]]).clip(0, len(place) - 1)
        # What is cut short, or leads from a picture to its like, must not be guessed at.
        if stop - first > 2 and (
            np.ptp(place[ends]) < 0.7 or unlike(measures, *ends)[0] < SAME_SCENE / 2
        ):
            continue
        offset = abs(share[first:stop] - 0.5)
        truths[first:stop, 1:] = np.c_[offset < 1, offset <= max(0.25, offset.min())]
    return truths


def backwards(lesson: Lesson) -> Lesson:
    measures, place, rate = lesson
    turned = measures[::-1].copy()
    for name in ("move", "mismatch", "residual"):  # these belong to the step into a frame
        turned[name] = np.roll(turned[name], 1, axis=0)
    turned["move"] /= -1 - turned["move"][:, :1]
    return turned, place[0] // 1 + 1000 - place[::-1], rate


def _excerpts(lessons: Sequence[Lesson], rng: np.random.Generator) -> Iterator[Lesson]:
    for measures, place, rate in lessons:
        first = rng.integers(len(place) - _SHORT)
        excerpt = measures[first : first + _SHORT].copy()
        excerpt["move"][0] = excerpt["mismatch"][0] = excerpt["residual"][0] = 0
        yield excerpt, place[first : first + _SHORT], rate


def _tensors(lessons: Sequence[Lesson]) -> tuple[Tensor, Tensor]:
    inputs = np.array([cues(measures, rate).astype(np.float16) for measures, _, rate in lessons])
    truths = np.array([targets(measures, place) for measures, place, _ in lessons])
    return torch.from_numpy(inputs), torch.from_numpy(truths)


def examples(lessons: Sequence[Lesson]) -> list[tuple[Tensor, Tensor]]:
    """Cues and truths, in groups of one length."""
    both = [*lessons, *map(backwards, lessons)]
    return [_tensors(both), _tensors(list(_excerpts(both, np.random.default_rng(0))))]


def _loss(logits: Tensor, truths: Tensor) -> Tensor:
    # A long transition has many frames, and a cut has one.
    mixed = truths[..., 1:2].transpose(1, 2)
    crowd = F.avg_pool1d(mixed, 25, 1, 12).transpose(1, 2) * 25
    weights = torch.where(truths[..., 1:2] > 0, (8 / crowd.clamp(min=1)).sqrt(), 1)
    losses = F.binary_cross_entropy_with_logits(logits, truths, reduction="none")
    return (losses * weights * torch.tensor([5, 0.5, 1])).mean()


def fit(groups: Sequence[tuple[Tensor, Tensor]], epochs: int = EPOCHS) -> dict[str, NDArray]:
    """The network's weights."""
    torch.manual_seed(0)
    sample = groups[0][0][:, ::16].flatten(0, 1).float()
    mean, spread = sample.mean(0), sample.std(0)
    network = Network(len(mean))
    network[-1].bias.data.fill_(-3)
    batches = [
        (inputs, truths, rows)
        for _ in range(epochs)
        for inputs, truths in groups
        for rows in torch.randperm(len(inputs)).split(_BATCH // inputs.shape[1])
    ]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.2, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, len(batches), pct_start=0.1)
    for number in torch.randperm(len(batches)).tolist():
        inputs, truths, rows = batches[number]
        # Real footage differs from ours, so no cue may be relied on too finely.
        shift = 0.1 * torch.randn(len(rows), 1, len(mean)) - mean / spread
        loss = _loss(network(torch.addcmul(shift, inputs[rows].float(), 1 / spread)), truths[rows])
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()
    first = network[0]
    first.weight.data /= spread
    first.bias.data -= first.weight.data @ mean
    return {name: value.half().numpy() for name, value in network.state_dict().items()}
