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
from .pairs import pair_features

VCOCO = Path(__file__).with_name("vcoco.safetensors")
_FORMAT = "vidgraph-predicates-1"


def logits(weights: Mapping[str, Any], subjects: Any, objects: Any, features: Any) -> Any:
    """(members, pairs, 1 + predicates) from an ensemble of perceptrons, on arrays or tensors.

    Column 0 says whether the pair is related at all; the others, how, given that it is.
    """
    hidden = features @ weights["geometry"] + weights["subject"][:, subjects]
    hidden = (hidden + weights["object"][:, objects] + weights["geometry_bias"]).clip(min=0)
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

    def pairs(self, numbers: NDArray) -> tuple[NDArray, ...]:
        """Subject and object positions of the pairs to judge, from label numbers (-1: unknown)."""
        known = numbers >= 0
        acts = known & np.array([self.labels[number] in self.subjects for number in numbers], bool)
        return np.nonzero(acts[:, None] & known & ~np.eye(len(numbers), dtype=bool))

    def scores(self, boxes: NDArray, labels: Sequence[str]) -> NDArray[np.float32]:
        """(n, n, predicates) probabilities for one image's (n, 4) xyxy boxes: subject, object.

        Pairs with a label that the model has not seen in that role score 0.
        """
        numbers = np.array([self.numbers.get(label, -1) for label in labels], int)
        s, o = self.pairs(numbers)
        scores = np.zeros((len(labels), len(labels), len(self.predicates)), np.float32)
        if len(s):
            raw = logits(self.weights, numbers[s], numbers[o], pair_features(boxes, numbers)[s, o])
            chance = ((1 + np.tanh(raw / 2)) / 2).mean(0)
            scores[s, o] = chance[:, :1] * chance[:, 1:]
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
