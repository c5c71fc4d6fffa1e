"""What each precision costs: AP through the objects stage, and features' cosine with float32."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import Tensor
from torch.nn import functional as F

import vidgraph
from vidgraph.extractors.embeddings.backbones import load_backbone
from vidgraph.extractors.objects.detectors.detr.detector import Detr
from vidgraph.extractors.runtime.device import Device

from ..report import Row, main
from ..speed.networks import NETWORKS, has_weights
from ..speed.stock import SLOTS, StockNetwork, Workload


def average_precision(coco: Path, precision: str) -> float:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(coco / "annotations" / "instances_val2017.json")
        categories = {each["name"]: each["id"] for each in truth.cats.values()}
        settings = {"precision": precision, "frames.count": 1, "objects.count": 100}
        url = f"{folder}/store.zarr"
        vidgraph.extract(coco / "val2017", url, settings=settings, only=["objects"], device="cpu")
        store, found = vidgraph.open(url), []
        for number, image in truth.imgs.items():
            arrays = store[Path(image["file_name"]).stem]
            columns = [arrays[f"objects/{name}"][0] for name in ("boxes", "scores", "labels")]
            valid = arrays["objects/valid"][0]
            for box, score, label in zip(*(each[valid] for each in columns), strict=True):
                row: dict[str, Any] = {"image_id": number, "score": float(score)}
                row["category_id"] = categories.get(store.labels[label], 0)
                found.append(row | {"bbox": [*box[:2], *(box[2:] - box[:2])]})
        evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(evaluation.stats[0])


def cosines(work: str, found: list[Tensor], expected: list[Tensor], peer: str) -> Row:
    values = F.cosine_similarity(torch.cat(found), torch.cat(expected), dim=-1)
    result = f"least {values.min():.4f}, mean {values.mean():.4f}"
    return Row(f"Cosine, {work}", f"{values.numel()} features", peer, result)


def region_rows(frames: list[Tensor], precisions: list[str]) -> Iterator[Row]:
    """Every precision pools the boxes that float32 found."""
    work = Workload()
    exact = Detr(work.detector, None, work.size, Device.choose("cpu", "float32"))
    boxes, expected = [], []
    for encoded in map(exact.encode, frames):
        boxes.append(encoded.detect().boxes[:, :SLOTS])
        expected.append(encoded.features(boxes[-1]))
    for precision in precisions:
        fast = Detr(work.detector, None, work.size, Device.choose("cpu", precision))
        found = [fast.encode(x).features(b) for x, b in zip(frames, boxes, strict=True)]
        yield cosines(f"DETR regions, {precision}", found, expected, "float32")


def run(data: Path) -> Iterator[Row]:
    precisions = ["auto", "int8"] if torch.cpu._is_vnni_supported() else ["auto"]
    exact = average_precision(data / "coco", "float32")
    for precision in precisions:
        ours = average_precision(data / "coco", precision)
        work = f"COCO AP, 100 slots, {precision}"
        yield Row(work, f"{ours:.3f}", f"{exact:.3f}, float32", f"{ours - exact:+.3f}")
    videos = sorted((data / "videos").iterdir())
    clips = [torch.tensor(vidgraph.read_frames(video, count=3).pixels) for video in videos]
    yield from region_rows([clip[1:2] for clip in clips], precisions)
    for name, (model, speed) in NETWORKS.items():
        if not has_weights(model):
            yield Row(f"Cosine, {name} frames, auto", "", "", "not run: no weights")
            continue
        chosen = clips if speed >= 32 else [clip[1:2] for clip in clips]  # fewer for slow networks
        network = load_backbone(model, None, Device.choose("cpu", "auto"))
        stock = StockNetwork(model)
        found, expected = [network(x) for x in chosen], [stock(x.numpy()) for x in chosen]
        yield cosines(f"{name} frames, auto", found, expected, "stock timm")


if __name__ == "__main__":
    main(run)
