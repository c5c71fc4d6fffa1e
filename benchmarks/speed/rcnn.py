"""Full-size R-CNNs against stock torchvision and, where it is installed, stock detectron2.

Both sides get the same seeded weights and real frames, 1,000 proposals and 20 boxes a frame. Ours
also gives each box's features and descriptors. Stock runs in float32.
"""

import tempfile
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vidgraph import read_frames
from vidgraph.extractors.objects.detectors.choice import Choice
from vidgraph.extractors.objects.detectors.families import family_of
from vidgraph.extractors.objects.detectors.files import detectron2_files
from vidgraph.extractors.objects.detectors.torchvision import models as torchvision_models
from vidgraph.extractors.objects.finder import ObjectFinder
from vidgraph.extractors.objects.selection import Selection
from vidgraph.extractors.runtime.device import Device

from ..report import Row, main, seconds
from .stock import in_fresh_process

SLOTS = 20
Frames = NDArray[np.uint8]
# The model, its config, and how many frames to time.
TORCHVISION = [("fasterrcnn_resnet50_fpn", None, 4), ("maskrcnn_resnet50_fpn", None, 4)]
DETECTRON2 = [
    ("detectron2", "COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml", 4),
    ("detectron2", "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x.yaml", 4),
    ("detectron2", "visual-genome", 2),
]


def run(data: Path) -> Iterator[Row]:
    """In the environment of `make test-detectron2` this times detectron2, elsewhere torchvision."""
    pixels = read_frames(data / "videos" / "bigbuckbunny.mp4", count=4).pixels
    device = Device.choose("cpu", "auto")
    for model, config, count in DETECTRON2 if find_spec("detectron2") else TORCHVISION:
        with tempfile.TemporaryDirectory() as folder:
            choice = Choice(model, f"{folder}/seeded.pth", config)
            theirs = in_fresh_process(time_stock, choice, pixels[:count])
            ours = time_ours(choice, pixels[:count], device)
        work = f"detectron2 {Path(config).stem}" if config else f"torchvision {model}"
        yield Row(work, f"{ours:.2f} s a frame", f"{theirs:.2f} s, stock", f"{theirs / ours:.1f}x")


def time_ours(choice: Choice, pixels: Frames, device: Device) -> float:
    detector = family_of(choice.model).load(choice, device)
    finder = ObjectFinder(detector, Selection(SLOTS), device, masks=True)

    def find(frames: Frames) -> None:
        assert finder(device.upload(list(frames)), [None] * len(frames))["valid"].all()

    return _seconds_a_frame(find, pixels, warm_up=device.threads)


def time_stock(choice: Choice, pixels: Frames) -> float:
    """Also writes the seeded checkpoint that `choice` names."""
    torch.manual_seed(0)
    count_boxes = _detectron2(choice) if choice.config else _torchvision(choice)

    @torch.inference_mode()
    def find(frames: Frames) -> None:
        assert all(count_boxes(frame) == SLOTS for frame in frames)

    return _seconds_a_frame(find, pixels, warm_up=1)


def _seconds_a_frame(find: Callable[[Frames], None], pixels: Frames, warm_up: int) -> float:
    find(pixels[:warm_up])
    return seconds(find, pixels) / len(pixels)


def _torchvision(choice: Choice) -> Callable[[Frames], int]:
    model = torchvision_models.build(choice.model, 91, torchvision_models.Config()).eval()
    model.roi_heads.detections_per_img = SLOTS
    _seed(model, choice)
    return lambda frame: len(model([torch.from_numpy(frame).permute(2, 0, 1) / 255])[0]["boxes"])


def _detectron2(choice: Choice) -> Callable[[Frames], int]:
    from detectron2.engine import DefaultPredictor

    from vidgraph.extractors.objects.detectors.detectron2.models import read_config

    Path(str(choice.weights)).touch()
    config = read_config(detectron2_files(choice)["config"])
    config.merge_from_list(["MODEL.WEIGHTS", "", "TEST.DETECTIONS_PER_IMAGE", SLOTS])
    predictor = DefaultPredictor(config)
    resnet = getattr(predictor.model.backbone, "bottom_up", predictor.model.backbone)
    resnet.stem.conv1.weight.data /= 58  # its inputs are not divided by their deviation
    _seed(predictor.model, choice)
    return lambda frame: len(predictor(frame[:, :, ::-1])["instances"])


def _seed(model: Any, choice: Choice) -> None:
    """Keep an untrained model's values in range, and give each proposal one class that scores."""
    state = model.state_dict()
    for name, value in state.items():
        if name.endswith(("bn3.weight", "conv3.norm.weight")):
            value.fill_(0.1)
    bias = state["roi_heads.box_predictor.cls_score.bias"]
    bias[1] = np.log(len(bias))
    torch.save(state, str(choice.weights))


if __name__ == "__main__":
    main(run)
