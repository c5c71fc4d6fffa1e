"""Each network against stock, the detector against OpenVINO, and shares of peak.

Ours and stock go from uint8 frames to results. OpenVINO is handed frames already resized and
normalised, and is taken at the better of its latency and throughput modes. The peak is the best
rate of a large convolution on all cores, in the number format that "auto" chooses. A share counts
the operations of the stock model, some of which we save.
"""

import tempfile
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from vidgraph import read_frames
from vidgraph.extractors.embeddings.backbones import load_backbone
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.objects.detectors.detr.detector import Detr
from vidgraph.extractors.optimize.tuning import tune
from vidgraph.extractors.runtime.device import Device
from vidgraph.extractors.runtime.timm_files import timm_file

from ..report import Row, main, seconds
from ..seeded import seeded_network
from .stock import SLOTS, Frames, StockDetector, StockNetwork, Workload, in_fresh_process

DETECTOR, DETECTOR_FRAMES = "DETR", 8
NETWORKS = {  # the timm model, and how many frames to time
    "ResNet-50": ("resnet50.a1_in1k", 32),
    "VGG16": ("vgg16.tv_in1k", 16),
    "DINOv2 ViT-S/14": ("vit_small_patch14_dinov2.lvd142m", 4),
    "CLIP ViT-B/32": ("vit_base_patch32_clip_224.openai", 32),
}


def has_weights(model: str) -> bool:
    """Not every mirror of the hub has every model."""
    try:
        return timm_file(model, None).is_file()
    except ModelError:
        return False


def seconds_a_frame(fn: Callable[[Any], object], frames: Any) -> float:
    """The better of two passes, so the first may warm up."""
    return min(seconds(fn, frames) for _ in range(2)) / len(frames)


def time_stock(frames: Frames, seeded: dict[str, str]) -> dict[str, tuple[float, int]]:
    """Seconds and floating-point operations a frame, by network."""

    def measure(model: Callable[[Frames], object], count: int) -> tuple[float, int]:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            model(frames[:1])
        return seconds_a_frame(model, frames[:count]), counter.get_total_flops()

    detector = StockDetector(Workload())
    detector.model.requires_grad_(False)  # the counter's hooks expect this under no_grad
    found = {DETECTOR: measure(detector, DETECTOR_FRAMES // 2)}
    for name, (model, count) in NETWORKS.items():
        network = StockNetwork(model, seeded.get(name))
        network.model.requires_grad_(False)
        found[name] = measure(network, count)
    return found


def time_openvino(frames: Frames) -> float:
    import openvino as ov

    class Plain(nn.Module):
        def __init__(self, model: nn.Module) -> None:
            super().__init__()
            self.model = model

        def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
            outputs = self.model(images)
            return outputs.logits, outputs.pred_boxes

    stock = StockDetector(Workload())
    images = stock.processor(list(frames), return_tensors="pt")["pixel_values"][:, None]
    model = ov.convert_model(torch.export.export(Plain(stock.model).eval(), (images[0],)))

    def time_mode(mode: str) -> float:
        options = {
            "PERFORMANCE_HINT": mode,
            "INFERENCE_PRECISION_HINT": "bf16",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        }
        queue = ov.AsyncInferQueue(ov.Core().compile_model(model, "CPU", options))

        def infer(batch: Any) -> None:
            for image in batch:
                queue.start_async([image])
            queue.wait_all()

        return seconds_a_frame(infer, images.numpy())

    return min(time_mode("LATENCY"), time_mode("THROUGHPUT"))


def time_detector(frames: Frames, precision: str) -> float:
    work, device = Workload(), Device.choose("cpu", precision)
    detector = Detr(work.detector, None, work.size, device)

    def find(pixels: Tensor) -> Tensor:
        encoded = detector.encode(pixels)
        return encoded.features(encoded.detect().boxes[:, :SLOTS])

    return seconds_a_frame(lambda batch: device.map(find, device.upload(list(batch))), frames)


def time_ours(frames: Frames, seeded: dict[str, str]) -> tuple[dict[str, float], float]:
    """Seconds a frame by network, and the peak in floating-point operations a second."""
    device = Device.choose("cpu", "auto")
    found = {DETECTOR: time_detector(frames[:DETECTOR_FRAMES], "auto")}
    for name, (model, count) in NETWORKS.items():
        network = load_backbone(model, seeded.get(name), device)
        found[name] = seconds_a_frame(network, device.upload(list(frames[:count])))
    conv = tune(nn.Conv2d(512, 512, 3), device)
    maps = torch.randn(8, 98, 98, 512).to(device.dtype).permute(0, 3, 1, 2)
    best = min(seconds_a_frame(lambda batch: device.map(conv, batch), maps) for _ in range(3))
    return found, 2 * 96 * 96 * 512 * 512 * 9 / best


def compared(work: str, ours: float, theirs: float, peer: str, note: str = "") -> Row:
    return Row(
        work,
        f"{ours * 1e3:.0f} ms a frame{note}",
        f"{theirs * 1e3:.0f} ms, {peer}",
        f"{theirs / ours:.2f}x",
    )


def run(data: Path) -> Iterator[Row]:
    frames = read_frames(data / "videos" / "cockatoo.mp4", count=32).pixels
    with tempfile.TemporaryDirectory() as folder:
        seeded = {
            name: seeded_network(model, Path(folder))
            for name, (model, _) in NETWORKS.items()
            if not has_weights(model)
        }
        ours, peak = in_fresh_process(time_ours, frames, seeded)
        stock = in_fresh_process(time_stock, frames, seeded)
    yield Row("The processor's peak", f"{peak / 1e9:.0f} GFLOP/s", "", "")
    for name, (theirs, operations) in stock.items():
        share = f", {operations / ours[name] / peak:.0%} of peak"
        yield compared(
            name + ", seeded weights" * (name in seeded), ours[name], theirs, "stock float32", share
        )
    if find_spec("openvino") and torch.cpu._is_avx512_bf16_supported():
        few = frames[:DETECTOR_FRAMES]
        theirs = in_fresh_process(time_openvino, few)
        yield compared(DETECTOR, ours[DETECTOR], theirs, "OpenVINO bf16")
        int8 = in_fresh_process(time_detector, few, "int8")
        yield compared(f"{DETECTOR}, int8", int8, theirs, "OpenVINO bf16")


if __name__ == "__main__":
    main(run)
