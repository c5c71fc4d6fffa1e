"""The table of detector families. It imports no torch until a detector is loaded."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import ModelError
from ...runtime.saved_models import is_saved
from .choice import Choice
from .detr import files as detr
from .files import TORCHVISION_FILES, detectron2_files, torchvision_files
from .transformers import files as any_detector

if TYPE_CHECKING:
    from ...runtime.device import Device
    from .base import Detector


@dataclass(frozen=True)
class Family:
    takes: Callable[[str], bool]  # a model's name
    examples: str
    files: Callable[[Choice], dict[str, Path]]  # by setting; downloads what is absent
    labels: Callable[[Choice], list[str]]
    load: Callable[[Choice, Device], Detector]
    scale: Callable[[Choice], str] = lambda choice: "softmax"  # of its scores: see scores.py


def _later(module: str, name: str) -> Callable[..., Any]:
    return lambda *given: getattr(import_module(f".{module}", __package__), name)(*given)


def _named(pattern: str) -> Callable[[str], bool]:
    return lambda model: bool(re.fullmatch(pattern, model)) and not is_saved(model)


FAMILIES = (
    Family(
        _named("|".join([*TORCHVISION_FILES, r"(faster|mask)rcnn_(wide_)?resne[0-9tx_d]+_fpn"])),
        ", ".join(TORCHVISION_FILES),
        torchvision_files,
        _later("torchvision.models", "labels"),
        _later("torchvision.detector", "TorchvisionRcnn"),
    ),
    Family(
        _named("detectron2"),
        "detectron2 (with objects.config)",
        detectron2_files,
        _later("detectron2.models", "labels"),
        _later("detectron2.detector", "Detectron2Rcnn"),
    ),
    Family(
        lambda model: is_saved(model) and detr.is_plain_detr(model),
        "facebook/detr-resnet-50",
        detr.files,
        any_detector.labels,
        lambda choice, device: _later("detr.detector", "Detr")(
            choice.model, choice.weights, choice.size or 800, device
        ),
    ),
    Family(
        is_saved,
        "the hub name or folder of any transformers detector",
        any_detector.files,
        any_detector.labels,
        _later("transformers.detector", "TransformersDetector"),
        any_detector.scale,
    ),
)


def family_of(model: str) -> Family:
    for family in FAMILIES:
        if family.takes(model):
            return family
    choices = ", ".join(family.examples for family in FAMILIES)
    raise ModelError(f"there is no detector {model!r}; the choices are {choices}")
