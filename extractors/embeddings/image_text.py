"""Frames and texts as unit vectors in one space, from CLIP, SigLIP and their like."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..errors import ModelError
from ..optimize.fallback import fastest
from ..optimize.tuning import tune
from ..runtime.device import Device
from ..runtime.preprocessing import Crop, CropAndNormalize
from ..runtime.saved_models import SavedModel
from ..runtime.transformers_models import load_model, load_part, loading, preprocess
from .files import saved_image_text
from .frame_network import LEAST_COSINE, FrameNetwork

_CROP_MODES = {"shortest": "center", "longest": "border", "squash": "squash"}
_TEXTS_AT_ONCE = 32


class _Tower(nn.Module):
    """One of a model's two encoders, called through the model's own method."""

    def __init__(self, model: Any, method: str) -> None:
        super().__init__()
        self.model, self._method = model, method

    def forward(self, *given: Tensor, **named: Tensor) -> Tensor:
        vectors = getattr(self.model, self._method)(*given, **named)
        return normalize(getattr(vectors, "pooler_output", vectors).float(), dim=-1)


def image_encoder(model: str, device: Device) -> FrameNetwork:
    saved = saved_image_text(model)
    with loading(saved):
        if not saved.is_open_clip:
            from transformers import AutoImageProcessor

            network = _transformers_model(saved)
            network.text_model = None
            prepare = partial(preprocess, load_part(AutoImageProcessor, saved))
            return FrameNetwork(model, _Tower(network, "get_image_features"), prepare, device)
        visual = _open_clip_model(saved).visual
        config, side = visual.preprocess_cfg, visual.preprocess_cfg["size"]
        size = (side, side) if isinstance(side, int) else tuple(side)
        mode, exact = _CROP_MODES[config["resize_mode"]], device.precision == "float32"
        crop = Crop(
            size, mode, 1.0, config["interpolation"], exact, fill=(config["fill_color"],) * 3
        )
        own = CropAndNormalize(crop, config["mean"], config["std"]).to(device.torch)
        return FrameNetwork(model, _Tower(visual, "__call__"), own, device)


class _Lookup(nn.Module):
    """A vocabulary left where it was loaded. Converting it would bring all of it into memory."""

    def __init__(self, table: nn.Embedding, device: Device) -> None:
        super().__init__()
        self.weight, self._device = table.weight.data, device

    def forward(self, ids: Tensor) -> Tensor:
        return self.weight[ids.cpu()].to(self._device.torch, self._device.dtype)


class TextEncoder:
    def __init__(self, model: str, device: Device) -> None:
        saved = saved_image_text(model)
        with loading(saved):
            self._tokenize = _tokenizer(saved)

            def build(device: Device) -> nn.Module:
                # Loading again is quicker than a copy, as most of a vocabulary is never read.
                network = (
                    _open_clip_model(saved) if saved.is_open_clip else _transformers_model(saved)
                )
                network.visual = network.vision_model = None
                for name, layer in list(network.named_modules()):
                    if name.endswith("token_embedding"):
                        network.set_submodule(name, _Lookup(layer, device))
                method = "encode_text" if saved.is_open_clip else "get_text_features"
                return tune(_Tower(network, method), device)

            self._device = device
            probe = partial(self._encode, ["a dog catches a ball in a park"])
            self._network = fastest(model, device, build, lambda n: [probe(n)], LEAST_COSINE)

    def _encode(self, texts: Sequence[str], network: nn.Module) -> Tensor:
        return network(
            **{key: ids.to(self._device.torch) for key, ids in self._tokenize(texts).items()}
        )

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """(len(texts), D) unit vectors. A text longer than the model takes is cut."""
        blocks = (texts[i : i + _TEXTS_AT_ONCE] for i in range(0, len(texts), _TEXTS_AT_ONCE))
        return torch.cat([self._encode(block, self._network) for block in blocks]).cpu().numpy()


def _tokenizer(saved: SavedModel) -> Callable[[Sequence[str]], dict[str, Tensor]]:
    if saved.is_open_clip:
        import open_clip

        with _hushed():
            own = open_clip.get_tokenizer(f"local-dir:{saved.folder}")
        return lambda texts: {"text": own(list(texts))}
    from transformers import AutoConfig, AutoTokenizer

    tokenizer = load_part(AutoTokenizer, saved)
    length = min(
        load_part(AutoConfig, saved).text_config.max_position_embeddings, tokenizer.model_max_length
    )
    options = {"truncation": True, "max_length": length, "return_tensors": "pt"}
    if not saved.model_type.startswith("siglip"):
        return lambda texts: dict(tokenizer(list(texts), padding=True, **options))

    def padded(texts: Sequence[str]) -> dict[str, Tensor]:
        """As SigLIP was trained: lower case, at full length, and with no mask."""
        lower = [text.lower() for text in texts]
        return {"input_ids": tokenizer(lower, padding="max_length", **options)["input_ids"]}

    return padded


def _transformers_model(saved: SavedModel) -> Any:
    from transformers import AutoModel

    model = load_model(AutoModel, saved)
    if not all(hasattr(model, f"get_{side}_features") for side in ("image", "text")):
        raise saved.wrong_kind("a model of images and text, such as CLIP or SigLIP")
    return model


def _open_clip_model(saved: SavedModel) -> Any:
    import open_clip

    from ..runtime.timm_models import WithoutRandomFill

    if "trust_remote_code" in json.dumps(saved.config):
        raise ModelError(f"{saved.name} needs code of its own, which is never run")
    with _hushed(), WithoutRandomFill():
        model = open_clip.create_model(f"local-dir:{saved.folder}", require_pretrained=True)
    return model.eval().requires_grad_(False)


@contextmanager
def _hushed() -> Iterator[None]:
    """OpenCLIP logs through the root logger, which would give it a handler if it has none."""
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
