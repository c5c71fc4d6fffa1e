"""The default recipe's networks with seeded weights, and made-up videos, for machines offline."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from safetensors.torch import save_file
from torch import nn
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

from examples.world.clips import write_video
from vidgraph.extractors.optimize.dead_leaves import dead_leaves

from .speed.stock import Workload

# Heights and widths, as a corpus from the web mixes them.
SIZES = [(360, 640), (720, 1280), (240, 320), (480, 640), (480, 854)]
SIZES += [(270, 480), (1080, 1920), (640, 360), (480, 480), (240, 426)]


@torch.no_grad()
def like_trained(model: Any) -> Any:
    """A fresh ResNet's residual branches give zeros. Let each add a little, as trained ones do."""
    for name, module in model.named_modules():
        if hasattr(module, "running_var"):
            module.weight.uniform_(*((0.1, 0.3) if name.endswith("bn3") else (0.8, 1.2)))
            module.bias.normal_(0, 0.1)
        elif isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight)
        elif isinstance(module, nn.Embedding):
            module.weight.normal_()  # or all queries find the same box
    return model


def seeded_network(model: str, folder: Path) -> str:
    """Write weights for a timm model into `folder`, and return the file."""
    torch.manual_seed(0)
    file = str(folder / f"{model}.safetensors")
    save_file(like_trained(timm.create_model(model)).state_dict(), file)
    return file


def seeded_workload(
    folder: Path, device: str, frames: int, size: int, sure: bool = False
) -> Workload:
    """Write the weights into `folder`. A `sure` detector has scores high enough to start tracks."""
    weights, detector = seeded_network("resnet50", folder), str(folder / "detr")
    backbone = transformers.TimmBackboneConfig(backbone="resnet50", out_indices=[1, 2, 3, 4])
    labels = dict(enumerate(FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]))
    config = transformers.DetrConfig(backbone_config=backbone, id2label=labels, init_std=0.05)
    model = like_trained(transformers.DetrForObjectDetection(config))
    if sure:
        model.class_labels_classifier.weight.data *= 8
    model.save_pretrained(detector)
    return Workload(device, frames, size, detector, network_weights=weights)


def seeded_checker(folder: Path) -> str:
    """Write a ViT-B/16 with ImageNet's class names into `folder`."""
    names = map(timm.data.ImageNetInfo().index_to_description, range(1000))
    config = transformers.ViTConfig(id2label=dict(enumerate(names)))
    for part in transformers.ViTForImageClassification(config), transformers.ViTImageProcessor():
        part.save_pretrained(folder)
    return str(folder)


def write_pan(path: Path, height: int, width: int, count: int) -> None:
    """An H.264 video in which the camera pans over a made-up picture."""
    picture = dead_leaves(1, height, width + 2 * count)[0]
    frames = (picture[:, left : left + width].copy() for left in range(0, 2 * count, 2))
    write_video(path, frames, crf="23")


def write_corpus(
    folder: Path, videos: int, frames: int, sizes: Sequence[tuple[int, int]] = SIZES
) -> list[Path]:
    """Videos of each size in turn. No two have the same bytes, so each is extracted."""
    paths = [folder / f"{number:05}.mp4" for number in range(videos)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda path, size: write_pan(path, *size, frames), paths, sizes))
    for number, path in list(enumerate(paths))[len(sizes) :]:
        padding = b"\0\0\0\x0cfree" + number.to_bytes(4)
        path.write_bytes(paths[number % len(sizes)].read_bytes() + padding)
    return paths
