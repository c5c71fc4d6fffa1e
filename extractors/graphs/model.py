"""The learned predicate model: its file, and inference in NumPy."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..errors import ModelError
from ..objects.labels import coco_name
from .pairs import label_terms, model_inputs, pair_features

VCOCO = Path(__file__).with_name("vcoco.safetensors")
_FORMAT = "vidgraph-predicates-1"
Rows = tuple[NDArray, NDArray, NDArray]  # what `model_inputs` takes


def logits(weights: Mapping[str, Any], inputs: Any, dropout: Any = 1) -> Any:
    """(members, pairs, 1 + predicates) from an ensemble of perceptrons, on arrays or tensors.

    Column 0 says whether the pair is related at all; the others, how, given that it is.
    """
    hidden = (inputs @ weights["input"] + weights["input_bias"]).clip(min=0) * dropout
    hidden = (hidden @ weights["hidden"] + weights["hidden_bias"]).clip(min=0)
    return hidden @ weights["output"] + weights["output_bias"]


@dataclass(frozen=True)
class PredicateModel:
    labels: list[str]
    subjects: list[str]  # the labels that were ever a subject
    predicates: list[str]
    threshold: float  # chosen on held-out images
    weights: dict[str, NDArray[np.float32]]

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.labels)}

    def describe(self, boxes: NDArray, numbers: NDArray) -> tuple[tuple[NDArray, ...], Rows]:
        """The positions of the pairs to judge, and their rows, from label numbers (-1: unknown)."""
        known = numbers >= 0
        acts = known & np.array([self.labels[number] in self.subjects for number in numbers], bool)
        pairs = np.nonzero(acts[:, None] & known & ~np.eye(len(numbers), dtype=bool))
        columns, values = label_terms(boxes, numbers, len(self.labels))
        return pairs, (pair_features(boxes, numbers)[pairs], columns[pairs], values[pairs])

    def scores(self, boxes: NDArray, labels: Sequence[str]) -> NDArray[np.float32]:
        """(n, n, predicates) probabilities for one image's (n, 4) xyxy boxes: subject, object.

        Pairs with a label that the model has not seen in that role, in any spelling, score 0.
        """
        scores = np.zeros((len(labels), len(labels), len(self.predicates)), np.float32)
        labels = [name if name in self.numbers else coco_name(name) for name in labels]
        if set(labels).isdisjoint(self.subjects):
            return scores
        pairs, rows = self.describe(boxes, np.array([self.numbers.get(n, -1) for n in labels]))
        raw = logits(self.weights, model_inputs(*rows, len(self.labels)))
        chance = ((1 + np.tanh(raw / 2)) / 2).mean(0)
        scores[pairs] = chance[:, :1] * chance[:, 1:]
        return scores

    def to_bytes(self) -> bytes:
        header = {name: value for name, value in vars(self).items() if name in _HEADER}
        halves = {name: value.astype(np.float16) for name, value in self.weights.items()}
        return save(halves, {_FORMAT: json.dumps(header)})


_HEADER = ("labels", "subjects", "predicates", "threshold")


def load_model(path: str | Path) -> PredicateModel:
    """Read a file that `vidgraph train-predicates` wrote. It holds numbers and names, no code."""
    try:
        with safe_open(path, "numpy") as file:
            header = (file.metadata() or {}).get(_FORMAT)
            if header is None:
                raise ValueError("it was not written by `vidgraph train-predicates`")
            weights = {name: file.get_tensor(name).astype(np.float32) for name in file.keys()}  # noqa: SIM118
        return PredicateModel(**json.loads(header), weights=weights)
    except (OSError, SafetensorError, ValueError) as error:
        raise ModelError(f"{path} is not a usable predicate model: {error}") from error
