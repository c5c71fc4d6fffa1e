"""The default networks against stock, and what only a GPU does differently."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import vidgraph
from benchmarks.seeded import seeded_workload, write_pan
from benchmarks.speed.stock import StockDetector, StockNetwork
from vidgraph.extractors.embeddings.backbones import load_backbone
from vidgraph.extractors.objects.detectors.detr.detector import Detr
from vidgraph.extractors.objects.detectors.rcnn.nms import by_matrix, survivors
from vidgraph.extractors.objects.detectors.rcnn.roi_align import RoiAlign
from vidgraph.extractors.objects.finder import ObjectFinder
from vidgraph.extractors.objects.selection import Selection
from vidgraph.extractors.optimize.cuda_graphs import WARM_UP_CALLS
from vidgraph.extractors.optimize.dead_leaves import dead_leaves
from vidgraph.extractors.runtime.device import Device

FRAMES = dead_leaves(2, 128, 192)  # at the detector's own size, so that no resizing differs


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return seeded_workload(tmp_path_factory.mktemp("seeded"), "cpu", frames=4, size=128)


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
    finder = ObjectFinder(Detr(work.detector, None, work.size, device), Selection(5), device)
    # Graphs of several shapes share their memory.
    batches = [FRAMES[:1], FRAMES[1:], FRAMES[:1, :96], FRAMES[[0, 1, 0]]]
    found = [
        finder(device.upload(list(batch)), [None] * len(batch))
        for batch in batches * (WARM_UP_CALLS + 2)
    ]
    assert len(finder._detect.graphs) == 3 * (where == "cuda")
    assert not torch.allclose(found[0]["scores"], found[1]["scores"], atol=1e-4)
    for call, arrays in enumerate(found):
        torch.testing.assert_close(arrays, found[call % len(batches)], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_suppression_by_matrix_is_the_greedy_one(where, seed):
    torch.manual_seed(seed)
    corners = torch.rand(3, 300, 2) * 100
    corners[0] = torch.arange(300)[:, None] * 3.0  # a chain, in which each box decides the next
    sides = torch.cat([torch.full((1, 300, 2), 20), 10 + torch.rand(2, 300, 2) * 40])
    usable, groups = (
        torch.rand(3, 300) > 0.02,
        torch.randint(2, (3, 300)) * torch.arange(3)[:, None],
    )
    given = torch.cat([corners, corners + sides], 2), usable, groups
    expected = survivors(*given, 0.5)
    assert 0.2 < expected.float().mean() < 0.8
    assert torch.equal(by_matrix(*(each.to(where) for each in given), 0.5).cpu(), expected)


@pytest.mark.parametrize(("samples", "aligned", "step"), [(2, False, 1), (0, True, 2)])
def test_roi_align_is_the_same_on_each_device(where, samples, aligned, step):
    torch.manual_seed(0)
    maps, corners = [torch.randn(2, 4, 512 // s, 640 // s) for s in (8, 16)], torch.rand(2, 30, 2)
    boxes = torch.cat([corners * 200, corners * 200 + torch.rand(2, 30, 2) * 400], 2)
    align, frames = RoiAlign(6, samples, aligned, step), torch.arange(2).repeat_interleave(30)
    expected = align.run(torch.clone, maps, [8, 16], boxes)
    found = align.run(torch.clone, [each.to(where) for each in maps], [8, 16], boxes.to(where))
    torch.testing.assert_close(found.cpu(), expected, atol=1e-3, rtol=0)
    levels = ((boxes[..., 2:] - boxes[..., :2]).prod(2) >= 224**2).long().flatten()
    stock = align.by_torchvision(maps, [8, 16], boxes.flatten(0, 1), frames, levels)
    torch.testing.assert_close(stock, expected.flatten(0, 1), atol=1e-3, rtol=0)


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
        "tracks.check": False,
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
