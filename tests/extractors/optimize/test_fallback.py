"""Networks run unmodified where rewriting is off, fails or is wrong, and the run says so."""

import numpy as np
import pytest
import torch
from torchvision import models

from support.shapes import shape_frames, shapes_detector
from support.stages import ready, run
from vidgraph.extractors.optimize.kernels import FusedConv
from vidgraph.pipeline.stages.appearance import AppearanceStage
from vidgraph.pipeline.stages.motion import MotionStage
from vidgraph.pipeline.stages.objects import ObjectsStage


@pytest.fixture(params=["frames", "detr", "rcnn", "motion"])
def network(request, tmp_path):
    if request.param == "motion":
        torch.save(models.video.mc3_18().state_dict(), file := tmp_path / "motion.pth")
        return MotionStage, {"model": "mc3_18", "weights": str(file), "window": 2, "size": 32}
    if request.param == "rcnn":
        regions = {"features": "resnet18.a1_in1k", "features_size": 64, "count": 2}
        return ObjectsStage, shapes_detector() | regions
    if request.param == "detr":
        return ObjectsStage, {"size": 128, "count": 2}
    return AppearanceStage, {"model": "resnet18.a1_in1k", "size": 64}


def test_every_family_has_a_plain_path_that_gives_the_same(network, monkeypatch, caplog):
    pixels, forward = shape_frames(2)[0], FusedConv.forward
    expected = run(ready(*network), pixels)["features"]

    def check(**options):
        found = run(ready(*network, **options), pixels)["features"]
        np.testing.assert_allclose(found, expected, atol=2e-3 * np.abs(expected).max())

    monkeypatch.delattr(FusedConv, "__init__")
    check(optimize=False)
    assert not caplog.text
    monkeypatch.undo()
    monkeypatch.setattr(
        FusedConv, "forward", lambda *given, **more: forward(*given, **more).flip(1)
    )
    check()
    assert "runs unmodified" in caplog.text and "cosine" in caplog.text


def test_a_torch_without_its_private_calls_runs_the_stock_network(monkeypatch, caplog):
    settings, pixels = {"model": "resnet18.a1_in1k", "size": 64}, shape_frames(1)[0]
    expected = run(ready(AppearanceStage, settings, "auto", optimize=False), pixels)["features"]
    for name in "_is_avx512_bf16_supported", "_is_amx_tile_supported":
        monkeypatch.delattr(torch.cpu, name)
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    found = run(ready(AppearanceStage, settings, "auto"), pixels)["features"]
    np.testing.assert_allclose(found, expected, atol=1e-2)
    if torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
        assert "runs unmodified and more slowly, as rewriting failed (AttributeError" in caplog.text
