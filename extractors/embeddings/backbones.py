"""Image backbones of timm and of transformers, as frame networks."""

import inspect
from functools import partial
from typing import Any

from torch import Tensor

from ..optimize.dead_leaves import dead_leaves
from ..runtime.device import Device
from ..runtime.preprocessing import Crop, CropAndNormalize
from .files import is_timm, saved_backbone
from .frame_network import FrameNetwork


def load_backbone(
    model: str, weights: str | None, device: Device, squash: bool = False, size: int | None = None
) -> FrameNetwork:
    """The model's pooled features.

    With `squash`, the whole frame is resized to the model's input. `size` replaces its side.
    """
    return (_timm if is_timm(model) else _transformers)(model, weights, device, squash, size)


def _timm(
    model: str, weights: str | None, device: Device, squash: bool, size: int | None
) -> FrameNetwork:
    from timm.data import resolve_model_data_config

    from ..runtime.timm_models import load_timm

    network = load_timm(model, weights, size)
    config = resolve_model_data_config(network)
    crop = Crop(
        (size, size) if size else tuple(config["input_size"][1:]),
        "squash" if squash else config["crop_mode"],
        1.0 if squash else config["crop_pct"],
        config["interpolation"],
        exact=device.precision == "float32",
    )
    prepare = CropAndNormalize(crop, config["mean"], config["std"]).to(device.torch)
    return FrameNetwork(model, network, prepare, device)


def _transformers(
    model: str, weights: str | None, device: Device, squash: bool, size: int | None
) -> FrameNetwork:
    from transformers import AutoImageProcessor, AutoModel

    from ..runtime.transformers_models import Pooled, load_model, load_part, loading, preprocess

    saved = saved_backbone(model, weights)
    network = load_model(AutoModel, saved, mask_ratio=0.0)  # a masked autoencoder hides nothing
    network = getattr(network, "vision_model", network)
    arguments = inspect.signature(network.forward).parameters
    if "pixel_values" not in arguments:
        raise saved.wrong_kind("an image backbone")
    processor = load_part(AutoImageProcessor, saved)
    prepare: Any = partial(preprocess, processor)
    if squash or size:
        with loading(saved):
            own = prepare(device.upload(list(dead_leaves(1, 64, 64))))["pixel_values"].shape[2:]
        whole = squash or (
            not getattr(processor, "do_center_crop", False) and "height" in dict(processor.size)
        )
        mode = "bilinear" if processor.resample == 2 else "bicubic"
        crop = Crop(
            (size, size) if size else tuple(own), "squash" if whole else "center", 1.0, mode
        )

        def prepare(pixels: Tensor) -> dict[str, Tensor]:
            cropped = crop(pixels).permute(0, 2, 3, 1)
            return preprocess(processor, cropped, do_resize=False, do_center_crop=False)

    options = (
        {"interpolate_pos_encoding": True}
        if size and "interpolate_pos_encoding" in arguments
        else {}
    )
    with loading(saved):
        return FrameNetwork(model, Pooled(network, **options), prepare, device)
