"""Each test runs on a GPU where there is one, and on the CPU to keep the test itself sound."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import vidgraph
from benchmarks.seeded import seeded_workload, write_pan
from benchmarks.speed.stock import StockDetector, StockNetwork
from vidgraph.extractors.embeddings.backbones import load_backbone
from vidgraph.extractors.objects.detectors.detr.detector import Detr
from vidgraph.extractors.optimize.cuda_graphs import WARM_UP_CALLS
from vidgraph.extractors.optimize.dead_leaves import dead_leaves
from vidgraph.extractors.runtime.device import Device

FRAMES = dead_leaves(2, 128, 192)  # at the detector's own size, so that no resizing differs
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return seeded_workload(tmp_path_factory.mktemp("seeded"), "cpu", frames=4, size=128)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, NO_GPU])])
def where(request):
    return request.param


@pytest.mark.parametrize(("precision", "cosine"), [("float32", 0.9999), ("auto", 0.99)])
def test_frame_features_match_stock_on_the_cpu(work, where, precision, cosine, caplog):
    device = Device.choose(where, precision)
    found = load_backbone(work.network, work.network_weights, device)(device.upload(list(FRAMES)))
    expected = StockNetwork(work.network, work.network_weights)(FRAMES)
    assert F.cosine_similarity(found.cpu(), expected).min() > cosine
    assert (found.cpu() - expected).norm() < 0.5 * (expected[0] - expected[1]).norm()
    assert "runs in float32" not in caplog.text


@pytest.mark.parametrize(("precision", "pixels"), [("float32", 0.1), ("auto", 5)])
def test_objects_match_stock_on_the_cpu(work, where, precision, pixels):
    boxes, features = StockDetector(work)(FRAMES)
    device = Device.choose(where, precision)
    encoded = Detr(work.detector, None, work.size, device).encode(device.upload(list(FRAMES)))
    clipped = boxes.clamp(min=0).minimum(torch.tensor([192, 128] * 2))
    gaps = torch.cdist(clipped, encoded.detect().boxes.cpu(), p=float("inf"))
    assert gaps.amin(-1).max() < pixels
    found = encoded.features(boxes.to(device.torch)).cpu()
    assert F.cosine_similarity(found, features, dim=-1).min() > 0.99


def test_a_replayed_graph_sees_new_frames_and_spares_earlier_results(work, where):
    device = Device.choose(where, "float32")
    detector = Detr(work.detector, None, work.size, device)
    found = [
        detector.transformer(detector.encode(device.upload([FRAMES[call % 2]])).late.values)[0]
        for call in range(WARM_UP_CALLS + 3)
    ]
    assert len(detector.transformer.graphs) == (where == "cuda")
    assert not torch.allclose(found[0], found[1], atol=1e-3)
    for call, logits in enumerate(found):
        torch.testing.assert_close(logits, found[call % 2], rtol=0, atol=1e-4)


def test_uploads_do_not_overwrite_frames_in_use(where):
    device = Device.choose(where, "auto")
    load, sums = torch.ones((64 if where == "cpu" else 4096,) * 2, device=device.torch), []
    for value in range(20):
        pixels = device.upload([np.full((360, 640, 3), value, np.uint8)] * 4)
        load @ load  # keeps the device behind the host
        sums.append(pixels.sum())
    assert torch.stack(sums).tolist() == [value * 4 * 360 * 640 * 3 for value in range(20)]


def test_the_whole_pipeline_matches_float32_on_the_cpu(work, where, tmp_path):
    videos = [tmp_path / f"{count}.mp4" for count in (6, 9)]
    for video in videos:
        write_pan(video, 96, 160, int(video.stem))
    settings = {
        "frames.count": work.frames,
        "objects.model": work.detector,
        "objects.size": work.size,
        "appearance.weights": work.network_weights,
    }
    stores, only = [], ["appearance", "objects", "tracks"]
    for device, precision in ((where, "auto"), ("cpu", "float32")):
        url, chosen = tmp_path / f"{precision}.zarr", settings | {"precision": precision}
        outcome = vidgraph.extract(videos, url, settings=chosen, only=only, device=device)
        assert (outcome.extracted, outcome.failures) == (2, {})
        stores.append(vidgraph.open(url))
    for name in stores[0].ids:
        found, expected = (torch.tensor(each[name]["appearance/features"]) for each in stores)
        assert F.cosine_similarity(found.float(), expected).min() > 0.99
        best = [each[name]["objects/scores"][:, 0] for each in stores]
        np.testing.assert_allclose(*best, rtol=0.1)
