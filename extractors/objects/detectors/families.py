"""The table of detector families. It imports no torch until a detector is loaded."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import ModelError
from .choice import Choice
from .detr.files import detr_labels
from .files import TORCHVISION_FILES, detectron2_files, detr_files, torchvision_files

if TYPE_CHECKING:
    from ...runtime.device import Device
    from .base import Detector


@dataclass(frozen=True)
class Family:
    pattern: str  # of the model names that it takes
    examples: str
    files: Callable[[Choice], dict[str, Path]]  # by setting; downloads what is absent
    labels: Callable[[Choice], list[str]]
    load: Callable[[Choice, Device], Detector]


def _later(module: str, name: str) -> Callable[..., Any]:
    return lambda *given: getattr(import_module(f".{module}", __package__), name)(*given)


FAMILIES = (
    Family(
        "|".join([*TORCHVISION_FILES, r"(faster|mask)rcnn_(wide_)?resne[0-9tx_d]+_fpn"]),
        ", ".join(TORCHVISION_FILES),
        torchvision_files,
        _later("torchvision.models", "labels"),
        _later("torchvision.detector", "TorchvisionRcnn"),
    ),
    Family(
        "detectron2",
        "detectron2 (with objects.config)",
        detectron2_files,
        _later("detectron2.models", "labels"),
        _later("detectron2.detector", "Detectron2Rcnn"),
    ),
    Family(
        ".*/.*",
        "facebook/detr-resnet-50 or the path of a folder like it",
        detr_files,
        lambda choice: detr_labels(choice.model),
        lambda choice, device: _later("detr.detector", "Detr")(
            choice.model, choice.weights, choice.size or 800, device
        ),
    ),
)


def family_of(model: str) -> Family:
    name = f"./{model}" if Path(model, "config.json").is_file() else model
    for family in FAMILIES:
        if re.fullmatch(family.pattern, name):
            return family
    choices = ", ".join(family.examples for family in FAMILIES)
    raise ModelError(f"there is no detector {model!r}; the choices are {choices}")
