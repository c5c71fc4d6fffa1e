"""Training a predicate model from labelled boxes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import binary_cross_entropy_with_logits

from ..errors import ModelError
from ..objects.boxes import centre, iou, sides, size
from .model import PredicateModel, logits
from .pairs import LABEL_BLOCKS, add_clutter, model_inputs
from .relations import Scene
from .scoring import best_threshold, score_pairs

_MEMBERS, _WIDTH = 3, 128
_STEPS, _RELATED, _UNRELATED = 8000, 256, 96  # pairs of each kind in a step
_RATE, _DECAY, _DROPOUT = 6e-3, 0.25, 0.4
_VIEWS = 4  # jittered copies of each image; half are mirrored
_JITTER = 0.02  # of a box's side: about a detector's error
_BYSTANDERS = 2
_SHIFTS = (0, 0.5, 1, 1.5)  # log-odds
_LEAST_IMAGES = 10


def train(scenes: Sequence[Scene], seed: int = 0) -> tuple[PredicateModel, list[Scene]]:
    """A model, and the twentieth of `scenes` that it did not learn from, which calibrated it."""
    rng = np.random.default_rng(seed)
    related = [scene for scene in scenes if scene.relations]
    if len(related) < _LEAST_IMAGES:
        raise ModelError(
            f"training needs {_LEAST_IMAGES} images with relations, not {len(related)}"
        )
    blank = PredicateModel(
        labels=sorted({label for scene in scenes for label in scene.labels}),
        subjects=sorted({scene.labels[s] for scene in related for s, _, _ in scene.relations}),
        predicates=sorted({name for scene in related for _, name, _ in scene.relations}),
        threshold=0.5,
        weights={},
    )
    related = [related[i] for i in rng.permutation(len(related))]
    share = -(-len(related) // 20)
    held_out, rest = related[:share], related[share:]
    rest += [scene for scene in scenes if not scene.relations and scene.labels]
    sided = _sided_predicates(rest)
    rest += [_mirrored(scene, sided) for scene in rest]
    views = [_examples(scene, blank, rng) for scene in rest for _ in range(_VIEWS // 2)]
    columns = [np.concatenate(column) for column in zip(*views, strict=True)]
    model = replace(blank, weights=_fit(columns, len(blank.labels), rng))
    return _calibrated(model, held_out), held_out


def _calibrated(model: PredicateModel, scenes: Sequence[Scene]) -> PredicateModel:
    """Made-up bystanders lower every pair's odds of being related. Set the level on real images."""
    trials = []
    for shift in _SHIFTS:
        bias = model.weights["output_bias"].copy()
        bias[..., 0] = (bias[..., 0] + shift).astype(np.float16)
        shifted = replace(model, weights={**model.weights, "output_bias": bias})
        scores, truth = score_pairs(shifted, scenes)
        brier = np.square(scores - (truth > 0)).sum()
        trials.append((brier, replace(shifted, threshold=best_threshold(scores, truth))))
    return min(trials, key=lambda trial: trial[0])[1]


def _sided_predicates(scenes: Sequence[Scene]) -> set[str]:
    """Those whose object is mostly to one side, such as "left of", whatever their language."""
    to_the_right = defaultdict(list)
    for scene in scenes:
        x = centre(scene.boxes)[:, 0]
        for subject, name, target in scene.relations:
            to_the_right[name].append(np.sign(x[target] - x[subject]))
    return {name for name, signs in to_the_right.items() if abs(np.mean(signs)) > 0.5}


def _mirrored(scene: Scene, sided: set[str]) -> Scene:
    """The scene in a mirror, or as it is if a mirror would make one of its relations untrue."""
    if any(name in sided for _, name, _ in scene.relations):
        return scene
    return scene._replace(boxes=scene.boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1])


def _examples(scene: Scene, model: PredicateModel, rng: np.random.Generator) -> list[NDArray]:
    """The rows and (pairs, predicates) truth of one noisy view of an image."""
    boxes = scene.boxes + rng.normal(0, _JITTER, scene.boxes.shape) * np.tile(sides(scene.boxes), 2)
    labels = np.array([model.numbers[label] for label in scene.labels])
    boxes, labels = _with_bystanders(boxes, labels, len(model.labels), rng)
    truth = np.zeros((len(boxes), len(boxes), len(model.predicates)), bool)
    for subject, name, target in scene.relations:
        truth[subject, target, model.predicates.index(name)] = True
    pairs, rows = model.describe(boxes, labels)
    return [*rows, truth[pairs]]


def _with_bystanders(
    boxes: NDArray, labels: NDArray, vocabulary: int, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Scatter unrelated objects round the listed ones.

    Relation data sets list only what takes part in a relation. A detector also finds the chairs
    that nobody sits on, and a model that never met one would seat everybody.
    """
    like, beside = rng.integers(len(boxes), size=(2, _BYSTANDERS))
    half = sides(boxes[like]) / 2 * rng.lognormal(-0.3, 0.5, (_BYSTANDERS, 1))
    spread = (size(boxes[beside]) + size(boxes[like]))[:, None] * [0.8, 0.4]
    middle = centre(boxes[beside]) + rng.normal(size=(_BYSTANDERS, 2)) * spread
    extra = np.concatenate([middle - half, middle + half], 1)
    # Half take any label at all, so that rare labels are not known by their few relations alone.
    any_label = rng.integers(vocabulary, size=_BYSTANDERS)
    names = np.where(rng.random(_BYSTANDERS) < 0.5, labels[like], any_label)
    # One that lands on its own kind would be that object again.
    free = ~((iou(extra[:, None], boxes[None]) > 0.3) & (names[:, None] == labels)).any(1)
    return np.concatenate([boxes, extra[free]]), np.concatenate([labels, names[free]])


def _fit(examples: list[NDArray], vocabulary: int, rng: np.random.Generator) -> dict[str, NDArray]:
    features, columns, values, truth = examples
    related = np.asarray(truth.any(1))
    if related.all() or not related.any():
        raise ModelError("training needs both related and unrelated pairs of different objects")
    sizes = [features.shape[1] + LABEL_BLOCKS * vocabulary, _WIDTH, _WIDTH, 1 + truth.shape[1]]
    start = {}
    for i, (name, scale) in enumerate({"input": 0.05, "hidden": 0.05, "output": 0.01}.items()):
        start[name] = rng.normal(0, scale, (_MEMBERS, sizes[i], sizes[i + 1]))
        start[f"{name}_bias"] = np.zeros((_MEMBERS, 1, sizes[i + 1]))
    weights = {name: torch.tensor(value).float().requires_grad_() for name, value in start.items()}

    # Related pairs are few but teach the most, so they fill most of each batch. Weighting each
    # kind by its true share keeps the scores calibrated.
    kinds = [(np.flatnonzero(related), _RELATED), (np.flatnonzero(~related), _UNRELATED)]
    share = torch.cat([torch.full((n,), len(rows) / len(related) / n) for rows, n in kinds])
    steps = min(_STEPS, 200 + len(kinds[0][0]) // 8)
    optimiser = torch.optim.AdamW(weights.values(), _RATE, weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, total_steps=steps)
    with torch.enable_grad():
        for _ in range(steps):
            rows = np.concatenate([rng.choice(rows, n) for rows, n in kinds])
            terms = columns[rows], values[rows]
            add_clutter(*terms, vocabulary, rng)
            inputs = model_inputs(features[rows], *terms, vocabulary)
            kept = (rng.random((len(rows), _WIDTH), np.float32) >= _DROPOUT) / (1 - _DROPOUT)
            raw = logits(weights, torch.from_numpy(inputs), torch.from_numpy(kept).float())
            wanted = torch.from_numpy(np.column_stack([related[rows], truth[rows]])).float()
            losses = binary_cross_entropy_with_logits(raw, wanted.expand_as(raw), reduction="none")
            loss = 2 * (share * losses[..., 0]).sum() + losses[:, :_RELATED, 1:].sum() / _RELATED
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    # Rounded as the file will hold them, so that the figures reported are those of the file.
    return {name: value.detach().half().float().numpy() for name, value in weights.items()}
