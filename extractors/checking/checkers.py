"""Networks that say how well a crop bears out each of a detector's labels."""

from collections.abc import Sequence
from itertools import compress
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..embeddings.frame_network import FrameNetwork
from ..errors import ModelError
from ..objects.labels import coco_name
from ..runtime.device import Device
from ..runtime.preprocessing import Crop, CropAndNormalize
from ..runtime.saved_models import SavedModel
from .files import is_classifier, saved_checker
from .imagenet import listed_for, support
from .vit import load_vit, statistics

_MANY = 100  # classes: a label with so many needs twice the odds, as it gets some by chance
_SHARPNESS = 100  # of a softmax over cosines, as CLIP and SigLIP learn it
# What else a crop may show, so that the least wrong label does not win for want of rivals.
_RIVALS = (
    *("person", "hand", "shoe", "animal", "toy", "musical instrument"),
    *("machine", "furniture", "food", "plant", "building", "landscape", "wall", "floor"),
    *("cartoon", "logo", "page of text", "blurry background"),
)


class Checker(Protocol):
    side: int  # of the crops that it takes
    judges: NDArray[np.bool_]  # (labels,): those on which it has a say

    def __call__(self, crops: Tensor) -> Tensor:
        """(n, labels) from 0 to 1, on the device, for (n, side, side, 3) uint8 RGB."""


def load_checker(model: str, labels: Sequence[str], device: Device) -> Checker | None:
    """None, with nothing loaded, if the model has a say on none of the labels."""
    saved = saved_checker(model)
    if not is_classifier(saved):
        return ImageTextChecker(model, labels, device)
    return ImageNetChecker(saved, labels, device) if any(map(listed_for, labels)) else None


class ImageNetChecker:
    """Adds up the probabilities of the classes that speak for each of COCO's names."""

    side = 160  # half the work of 224; 128 tells clearly less

    def __init__(self, saved: SavedModel, labels: Sequence[str], device: Device) -> None:
        classes = saved.config["id2label"]
        try:
            matrix = support([classes[key] for key in sorted(classes, key=int)], labels)
        except ValueError as error:
            raise ModelError(f"{saved.name} cannot check boxes: {error}") from None
        self.judges = np.asarray(matrix.any(0))
        self._support = torch.from_numpy(matrix).to(device.torch)
        whole = Crop((self.side, self.side), "squash", 1.0, "bilinear")
        prepare = CropAndNormalize(whole, *statistics(saved)).to(device.torch)
        self._network = FrameNetwork(saved.name, load_vit(saved, self.side), prepare, device)

    def __call__(self, crops: Tensor) -> Tensor:
        shares = (self._network(crops).softmax(1) @ self._support).clamp(max=1)
        return shares / (shares + (1 - shares) * (1 + self._support.sum(0) / _MANY))


class ImageTextChecker:
    """A softmax over a sentence for each label, and for some other things."""

    side = 224

    def __init__(self, model: str, labels: Sequence[str], device: Device) -> None:
        from ..embeddings.image_text import TextEncoder, image_encoder

        names = list(map(coco_name, labels))
        self.judges = np.array([name not in ("n/a", "background", "object") for name in names])
        words = list(dict.fromkeys([*compress(names, self.judges), *_RIVALS]))
        columns = [words.index(name) if name in words else 0 for name in names]
        texts = TextEncoder(model, device)([f"a photo of a {word}." for word in words])
        self._texts, self._columns = (torch.tensor(x).to(device.torch) for x in (texts, columns))
        self._network = image_encoder(model, device)

    def __call__(self, crops: Tensor) -> Tensor:
        return (_SHARPNESS * self._network(crops) @ self._texts.T).softmax(1)[:, self._columns]
