"""Which of transformers' DETR checkpoints our own faster DETR takes. Imports no torch."""

from pathlib import Path

from ....errors import ModelError
from ....runtime.saved_models import SavedModel, saved_model
from ..choice import Choice
from ..transformers.files import described_detector

_SUPPORTED = {
    "model_type": "detr",
    "position_embedding_type": "sine",
    "activation_function": "relu",
}


def is_plain_detr(model: str) -> bool:
    config = described_detector(model).config
    backbone = config.get("backbone_config") or {}
    kind = (
        backbone.get("backbone") or backbone.get("model_type") or config.get("backbone") or "resnet"
    )
    is_usual = all(config.get(key, value) == value for key, value in _SUPPORTED.items())
    return is_usual and "model_type" in config and kind.rstrip("0123456789") == "resnet"


def saved_detr(model: str, weights: str | None) -> SavedModel:
    return saved_model(model, "`model`", weights, needs=())


def files(choice: Choice) -> dict[str, Path]:
    if choice.config is not None:
        raise ModelError(f"{choice.model} takes no objects.config; it reads its own config.json")
    found = saved_detr(choice.model, choice.weights).files()
    return {key: file for key, file in found.items() if key in ("model", "weights")}
