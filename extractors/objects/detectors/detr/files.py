"""The files of a DETR model in transformers' format. Imports no torch."""

import json
from pathlib import Path
from typing import Any

from ....errors import ModelError
from ....runtime.weights import hub_file, local_file

WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")


def _file(model: str, *names: str) -> Path:
    folder = Path(model).expanduser()
    if not folder.is_dir():
        return hub_file(model, *names)
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise ModelError(f"{folder} is not a saved DETR model: it has no {names[0]}")


def detr_config_file(model: str) -> Path:
    """The config.json of a hub repository or a folder."""
    try:
        return _file(model, "config.json")
    except ModelError as error:
        advice = "Set objects.model to a folder with the model's config.json and model.safetensors"
        raise ModelError(f"{str(error).rpartition('. ')[0] or error}. {advice}") from error


def detr_config(model: str) -> dict[str, Any]:
    path = detr_config_file(model)
    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise ModelError(f"{path} is not valid JSON ({error})") from error
    supported = {
        "model_type": "detr",
        "position_embedding_type": "sine",
        "activation_function": "relu",
    }
    for key, value in supported.items():
        if config.get(key, value) != value:
            raise ModelError(f"{path}: {key} is {config[key]!r}, and only {value!r} is supported")
    return config


def detr_weights(model: str, weights: str | None) -> Path:
    """The user's file, or else the model's own."""
    return _file(model, *WEIGHTS_FILES) if weights is None else local_file(weights)


def detr_labels(model: str) -> list[str]:
    """The names that the detector's labels index."""
    # transformers leaves its default of two classes out of the file.
    names = detr_config(model).get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})
    return [names[key] for key in sorted(names, key=int)]
