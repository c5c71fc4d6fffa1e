"""The loop that a researcher would write: decord, timm, transformers, and VGT's linking rule."""

import multiprocessing
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import av
import numpy as np
import timm
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_iou, roi_align

from vidgraph.extractors.runtime.cores import usable_cores
from vidgraph.extractors.runtime.timm_files import timm_file

from ..report import seconds

Frames = NDArray[np.uint8]
SLOTS, CLIP = 20, 4


@dataclass(frozen=True)
class Workload:
    """What both sides run. The defaults are those of the default recipe."""

    device: str = "cpu"
    frames: int = 32
    size: int = 800
    detector: str = "facebook/detr-resnet-50"
    network: str = "resnet50.a1_in1k"
    network_weights: str | None = None


def in_fresh_process[T](fn: Callable[..., T], *arguments: Any) -> T:
    """Our allocator settings last as long as a process, and would speed up whatever else it ran."""
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), torch.set_num_threads, (usable_cores(),)
    ) as pool:
        return pool.submit(fn, *arguments).result()


class StockNetwork:
    def __init__(self, model: str, weights: str | None = None, device: str = "cpu") -> None:
        source = {"file": str(timm_file(model, weights)), "custom_load": False}
        self.model = timm.create_model(model, True, None, source, num_classes=0).eval().to(device)
        config = timm.data.resolve_model_data_config(self.model)
        self.transform = timm.data.create_transform(**config)

    @torch.no_grad()
    def __call__(self, frames: Frames) -> Tensor:
        images = torch.stack([self.transform(Image.fromarray(frame)) for frame in frames])
        return self.model(images.to(next(self.model.parameters()).device)).float().cpu()


class StockDetector:
    def __init__(self, work: Workload) -> None:
        import transformers

        self.model: Any = transformers.DetrForObjectDetection.from_pretrained(work.detector)
        self.model.eval().to(work.device)
        self.model.model.input_projection.register_forward_pre_hook(self._keep_map)
        edges = {"shortest_edge": work.size, "longest_edge": round(work.size * 1333 / 800)}
        self.processor, self.device = transformers.DetrImageProcessor(size=edges), work.device
        self.batch = 1 if work.device == "cpu" else 8  # on a CPU, batches are slower

    def _keep_map(self, _: Any, inputs: tuple[Tensor]) -> None:
        self.map = inputs[0]

    @torch.no_grad()
    def __call__(self, frames: Frames) -> tuple[Tensor, Tensor]:
        """The (T, SLOTS, 4) best boxes and their (T, SLOTS, D) features."""
        boxes, features = [], []
        for start in range(0, len(frames), self.batch):
            batch = list(frames[start : start + self.batch])
            inputs = self.processor(batch, return_tensors="pt").to(self.device)
            sizes = [frames.shape[1:3]] * len(batch)
            found = self.processor.post_process_object_detection(self.model(**inputs), -1, sizes)
            best = [each["boxes"][each["scores"].topk(SLOTS).indices].float() for each in found]
            scale = inputs["pixel_values"].shape[-1] / frames.shape[2] / 32
            pooled = roi_align(self.map.float(), best, 1, scale, aligned=True)
            boxes.append(torch.stack(best).cpu())
            features.append(pooled.reshape(len(batch), SLOTS, -1).cpu())
        return torch.cat(boxes), torch.cat(features)


def link(boxes: Tensor, features: Tensor) -> NDArray[np.int64]:
    """Match each frame to its clip's first, greedily, by cosine plus IoU."""
    slots, unit = np.zeros((len(boxes), SLOTS), np.int64), F.normalize(features, dim=-1)
    for t in range(len(boxes)):
        anchor = t - t % CLIP
        scores = (unit[anchor] @ unit[t].T + box_iou(boxes[anchor], boxes[t])).numpy()
        for _ in range(SLOTS):
            row, column = divmod(scores.argmax(), SLOTS)
            slots[t, row], scores[row], scores[:, column] = column, -np.inf, -np.inf
    return slots


def sample_frames(video: Path, count: int) -> Frames:
    """With decord, or with PyAV on a machine that lacks it."""
    if find_spec("decord"):
        import decord  # loaded before CUDA is set up, it can crash it

        reader = decord.VideoReader(str(video))
        numbers = ((np.arange(count) + 0.5) * len(reader) / count).astype(int)
        return reader.get_batch(numbers).asnumpy()
    with av.open(video) as container:
        (stream := container.streams.video[0]).thread_type = "AUTO"
        wanted = ((np.arange(count) + 0.5) * stream.frames / count).astype(int)
        frames = enumerate(container.decode(stream))
        return np.stack([frame.to_ndarray(format="rgb24") for i, frame in frames if i in wanted])


def time_stock_loop(videos: Sequence[Path], work: Workload, autocast: bool) -> float:
    """Seconds a video, warm. With `autocast`, the models are channels-last too."""
    network = StockNetwork(work.network, work.network_weights, work.device)
    detector = StockDetector(work)
    if autocast:
        for model in (network.model, detector.model):
            model.to(memory_format=torch.channels_last)

    def process(video: Path, count: int) -> None:
        frames = sample_frames(video, count)
        with torch.autocast(torch.device(work.device).type, enabled=autocast):
            appearance, (boxes, features) = network(frames), detector(frames)
        with tempfile.TemporaryFile() as file:
            np.savez(file, appearance, boxes, features, link(boxes, features))

    process(videos[0], 2 if work.device == "cpu" else work.frames)
    return sum(seconds(process, video, work.frames) for video in videos) / len(videos)
