"""The files and classes of a transformers detector. Imports no torch."""

from pathlib import Path

from ....errors import ModelError
from ....runtime.saved_models import (
    PREPROCESSORS,
    TOKENIZERS,
    SavedModel,
    described_model,
    saved_model,
)
from ..choice import Choice

OPEN_VOCABULARY = "owlv2", "owlvit", "grounding-dino", "mm-grounding-dino", "omdet-turbo"
_SCALES = dict.fromkeys(OPEN_VOCABULARY, "grounded") | {
    **dict.fromkeys(("owlv2", "owlvit"), "contrastive"),
    **dict.fromkeys(("detr", "yolos", "table-transformer"), "softmax"),
}


def described_detector(model: str) -> SavedModel:
    return described_model(model, "`model`")


def is_open(model: str) -> bool:
    return described_detector(model).model_type in OPEN_VOCABULARY


def saved_detector(choice: Choice) -> SavedModel:
    if choice.config is not None:
        raise ModelError(f"{choice.model} takes no objects.config; it reads its own config.json")
    described = described_detector(choice.model)
    names = described.config.get("architectures") or ["ObjectDetection"]
    if not any("ObjectDetection" in name or "ForInstanceSegmentation" in name for name in names):
        raise described.wrong_kind("an object detector")
    if is_open(choice.model) and not choice.queries:
        raise ModelError(f'{choice.model} finds what you name: set objects.labels, as ["red car"]')
    needs = (PREPROCESSORS, TOKENIZERS) if is_open(choice.model) else (PREPROCESSORS,)
    return saved_model(choice.model, "`model`", choice.weights, needs)


def files(choice: Choice) -> dict[str, Path]:
    return saved_detector(choice).files()


def scale(choice: Choice) -> str:
    return _SCALES.get(described_detector(choice.model).model_type, "sigmoid")


def labels(choice: Choice) -> list[str]:
    """The names that the detector's labels index."""
    if is_open(choice.model):
        return list(choice.queries)
    # transformers leaves its default of two classes out of the file.
    names = described_detector(choice.model).config.get(
        "id2label", {"0": "LABEL_0", "1": "LABEL_1"}
    )
    return [names[key] for key in sorted(names, key=int)]
