"""A small torchvision Mask R-CNN, trained on the drawn shapes in about a minute and cached."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from filelock import FileLock
from torch import Tensor

from vidgraph.extractors.objects.detectors.torchvision.models import Config, build

from .shapes import KINDS, SIZE, draw, scatter

MODEL = "maskrcnn_resnet18_fpn"
STEPS = 300
CONFIG = Config(
    returned_layers=[2, 3],
    channels=48,
    box_width=128,
    mask_widths=[24, 24],
    anchor_sizes=[[22], [36], [64]],
    aspect_ratios=[1.0],
    min_size=SIZE,
    max_size=2 * SIZE,
    rpn_pre_nms_top_n_test=100,
    rpn_post_nms_top_n_test=50,
)


def shapes_detector(cache: Path) -> dict[str, Any]:
    """The `objects.*` settings of the detector, which is trained unless `cache` has it."""
    cache.mkdir(parents=True, exist_ok=True)
    weights, config = cache.resolve() / "shapes.pth", cache.resolve() / "shapes.json"
    with FileLock(cache / "shapes.lock"):
        if not config.exists():  # written last
            with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
                torch.save(_train().state_dict(), weights)
            config.write_text(CONFIG.model_dump_json(exclude_unset=True))
    return {
        "objects.model": MODEL,
        "objects.weights": str(weights),
        "objects.config": str(config),
        "objects.labels": list(KINDS),
    }


def scenes(seed: int) -> Iterator[tuple[Tensor, dict[str, Tensor]]]:
    """Endless (3, H, W) uint8 images with their boxes, masks and labels, which count from 1."""
    rng = np.random.default_rng(seed)
    while True:
        shapes = scatter(rng)
        pixels, boxes, masks = draw(shapes, rng)
        labels = np.array([1 + KINDS.index(shape.kind) for shape in shapes])
        truth = {"boxes": boxes, "masks": masks.view(np.uint8), "labels": labels}
        image = torch.from_numpy(pixels).permute(2, 0, 1)
        yield image, {name: torch.from_numpy(array) for name, array in truth.items()}


def _train() -> torch.nn.Module:
    torch.manual_seed(0)
    model = build(MODEL, 1 + len(KINDS), CONFIG)
    body = model.backbone.body.requires_grad_(False)
    imagenet = timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict()
    body.load_state_dict({name: imagenet[name] for name in body.state_dict()})
    model.rpn._pre_nms_top_n["training"] = model.rpn._post_nms_top_n["training"] = 100
    model.roi_heads.fg_bg_sampler.batch_size_per_image = 32
    model.to(memory_format=torch.channels_last)
    fit(model, lambda images, truths: model([image / 255 for image in images], list(truths)))
    return model


def fit(model: torch.nn.Module, losses: Callable[..., dict[str, Tensor]]) -> None:
    """Train on `losses(images, truths)` of four scenes at a time."""
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, STEPS, pct_start=0.1)
    source = scenes(0)
    for _ in range(STEPS):
        batch = zip(*(next(source) for _ in range(4)), strict=True)
        optimizer.zero_grad()
        torch.stack(list(losses(*batch).values())).sum().backward()
        optimizer.step()
        schedule.step()
