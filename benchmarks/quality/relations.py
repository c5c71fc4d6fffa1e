"""Predicates against the human labels of V-COCO and VRD, beside label-pair frequency."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vidgraph import scene_graph
from vidgraph.extractors.graphs.model import VCOCO, PredicateModel, load_model
from vidgraph.extractors.graphs.relations import Scene, read_relations
from vidgraph.extractors.graphs.scoring import Quality, quality, score_pairs
from vidgraph.extractors.graphs.training import train

from ..report import Row, main

# Ours, VRD's; the opposite of each is its neighbour.
DIRECTIONS = ("left of", "right of", "above", "below")
VRD_DIRECTIONS = ("on the left of", "on the right of", "above", "below")


@dataclass(frozen=True)
class Frequency(PredicateModel):
    """How often each predicate holds between two labels. Its `weights` go by "subject, object"."""

    def scores(self, boxes: NDArray, labels: Sequence[str]) -> NDArray[np.float32]:
        scores = np.zeros((len(labels), len(labels), len(self.predicates)), np.float32)
        for s, o in permutations(range(len(labels)), 2):
            scores[s, o] = self.weights.get(f"{labels[s]}, {labels[o]}", self.weights["any"])
        return scores


def frequency(scenes: Sequence[Scene], like: PredicateModel) -> Frequency:
    counts: dict[str, NDArray] = defaultdict(lambda: np.zeros(len(like.predicates)))
    pairs: dict[str, int] = defaultdict(int)
    for scene in scenes:
        for subject, target in permutations(scene.labels, 2):
            pairs[f"{subject}, {target}"] += 1
            pairs["any"] += 1
        for s, name, o in scene.relations:
            for key in ("any", f"{scene.labels[s]}, {scene.labels[o]}"):
                counts[key][like.predicates.index(name)] += 1
    shares = {key: count / max(pairs[key], 1) for key, count in counts.items()}
    return Frequency(like.labels, like.subjects, like.predicates, like.threshold, shares)


def run(data: Path) -> Iterator[Row]:
    def read(name: str) -> list[Scene]:
        return read_relations(data / "relations" / f"{name}.jsonl.gz")

    model, test = load_model(VCOCO), read("vcoco_test")
    ours, peer = _both(model, read("vcoco_trainval"), test)
    yield _row("V-COCO, top predicate, of annotated pairs", ours.top_of_pairs, peer.top_of_pairs)
    yield _row("V-COCO, mean AP over all pairs", ours.mean_ap, peer.mean_ap)
    yield _row(f"V-COCO, recall at {model.threshold}", ours.recall, peer.recall)
    yield _row("V-COCO, unrelated pairs with an interaction", ours.false_alarms, peer.false_alarms)
    yield _things_alone(model, test)
    yield _row("V-COCO, calibration error", ours.calibration_error, peer.calibration_error)

    scenes, test = read("vrd_train"), read("vrd_test")
    yield from _direction_rows(test)
    ours, peer = _both(train(scenes)[0], scenes, test)
    yield _row("VRD, top predicate, of relations", ours.top_of_relations, peer.top_of_relations)


def _both(model: PredicateModel, scenes: list[Scene], test: list[Scene]) -> list[Quality]:
    models = (model, frequency(scenes, model))
    return [quality(*score_pairs(each, test), model.threshold) for each in models]


def _row(work: str, ours: float, peer: float) -> Row:
    return Row(work, f"{ours:.1%}", f"frequency {peer:.1%}", f"{100 * (ours - peer):+.1f}")


def _things_alone(model: PredicateModel, test: list[Scene]) -> Row:
    """Most unrelated pairs are two people, which is the easy case."""
    alarms = []
    for boxes, labels, relations in test:
        person = np.array(labels) == "person"
        unrelated = person[:, None] & ~person
        for s, _, o in relations:
            unrelated[s, o] = False
        if unrelated.any():
            alarms += list(model.scores(boxes, labels)[unrelated].max(1) >= model.threshold)
    work = "V-COCO, the same without pairs of two people"
    return Row(work, f"{np.mean(alarms):.1%}", "", f"{len(alarms)} pairs")


def _direction_rows(test: list[Scene]) -> Iterator[Row]:
    pairs = []
    for boxes, labels, relations in test:
        said = {}
        for s, name, o, _ in scene_graph(boxes, labels, threshold=1):
            if name in DIRECTIONS:
                said[s, o], said[o, s] = DIRECTIONS.index(name), DIRECTIONS.index(name) ^ 1
        pairs += [
            (said[s, o], VRD_DIRECTIONS.index(name))
            for s, name, o in relations
            if name in VRD_DIRECTIONS and (s, o) in said
        ]
    ours, theirs = np.array(pairs).T
    for work, kept in ("any direction", ours >= 0), ("the same axis", ours // 2 == theirs // 2):
        agreement = f"{(ours == theirs)[kept].mean():.1%}"
        yield Row(f"VRD, agreement where both name {work}", agreement, "", f"{kept.sum()} pairs")


if __name__ == "__main__":
    main(run)
