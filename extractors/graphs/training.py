"""Training a predicate model from labelled boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ..boxes import centre, iou, sides, size
from ..errors import ModelError
from .model import PredicateModel, logits
from .pairs import pair_features
from .relations import Scene
from .scoring import best_threshold, score_pairs

_MEMBERS, _WIDTH = 3, 128
_STEPS, _BATCH = 3000, 256
_RATE, _DECAY = 6e-3, 0.1
_VIEWS = 4  # jittered copies of each image
_JITTER = 0.04  # of a box's side: about a detector's error
_BYSTANDERS = 2
_LEAST_IMAGES = 10


def train(scenes: Sequence[Scene], seed: int = 0) -> tuple[PredicateModel, list[Scene]]:
    """A model, and the tenth of `scenes` that it did not learn from, which set its threshold."""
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
    held_out, rest = related[: len(related) // 10], related[len(related) // 10 :]
    rest += [scene for scene in scenes if not scene.relations and scene.labels]
    views = [_examples(scene, blank, rng) for scene in rest for _ in range(_VIEWS)]
    columns = [torch.from_numpy(np.concatenate(column)) for column in zip(*views, strict=True)]
    model = replace(blank, weights=_fit(columns, len(blank.labels), seed))
    return replace(model, threshold=best_threshold(*score_pairs(model, held_out))), held_out


def _examples(scene: Scene, model: PredicateModel, rng: np.random.Generator) -> list[NDArray]:
    """Subjects, objects, features and (pairs, predicates) truth of one noisy view of an image."""
    boxes = scene.boxes + rng.normal(0, _JITTER, scene.boxes.shape) * np.tile(sides(scene.boxes), 2)
    labels = np.array([model.numbers[label] for label in scene.labels])
    boxes, labels = _with_bystanders(boxes, labels, len(model.labels), rng)
    truth = np.zeros((len(boxes), len(boxes), len(model.predicates)), bool)
    for subject, name, target in scene.relations:
        truth[subject, target, model.predicates.index(name)] = True
    s, o = model.pairs(labels)
    return [labels[s], labels[o], pair_features(boxes, labels)[s, o], truth[s, o]]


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


def _fit(examples: list[Tensor], labels: int, seed: int) -> dict[str, NDArray[np.float32]]:
    subjects, objects, features, truth = examples
    related = truth.any(1)
    generator = torch.Generator().manual_seed(seed)
    shapes = {
        "subject": (labels, _WIDTH, 0.1),
        "object": (labels, _WIDTH, 0.1),
        "geometry": (features.shape[1], _WIDTH, 0.1),
        "geometry_bias": (1, _WIDTH, 0),
        "hidden": (_WIDTH, _WIDTH, _WIDTH**-0.5),
        "hidden_bias": (1, _WIDTH, 0),
        "output": (_WIDTH, 1 + truth.shape[1], 0.01),
        "output_bias": (1, 1 + truth.shape[1], 0),
    }
    weights = {
        name: (torch.randn(_MEMBERS, rows, columns, generator=generator) * scale).requires_grad_()
        for name, (rows, columns, scale) in shapes.items()
    }
    # Related pairs are few but teach the most, so they fill half of each batch. Weighting each
    # half by its true share keeps the scores calibrated.
    groups = [rows for rows in (related.nonzero()[:, 0], (~related).nonzero()[:, 0]) if len(rows)]
    share = torch.tensor([len(rows) / len(related) for rows in groups]).repeat_interleave(
        _BATCH // 2
    )
    steps = min(_STEPS, 300 + len(groups[0]) // 8)
    optimiser = torch.optim.AdamW(weights.values(), _RATE, weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, total_steps=steps)
    with torch.enable_grad():
        for _ in range(steps):
            draws = [g[torch.randint(len(g), (_BATCH // 2,), generator=generator)] for g in groups]
            rows = torch.cat(draws)
            raw = logits(weights, subjects[rows], objects[rows], features[rows])
            wanted = torch.cat([related[rows, None], truth[rows]], 1).float().expand_as(raw)
            losses = binary_cross_entropy_with_logits(raw, wanted, reduction="none")
            loss = 2 * share * losses[..., 0] + related[rows] * losses[..., 1:].sum(-1)
            optimiser.zero_grad()
            loss.mean().backward()
            optimiser.step()
            schedule.step()
    # Rounded as the file will hold them, so that the figures reported are those of the file.
    return {name: value.detach().half().float().numpy() for name, value in weights.items()}
