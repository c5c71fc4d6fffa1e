import re

import numpy as np
import pytest
import torch
from torchvision import models
from torchvision.ops import roi_align

from support.shapes import assert_equal_stock, assert_same_things, shape_frames, shapes_detector
from support.stages import ready, run
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.objects.detectors.choice import Choice
from vidgraph.extractors.objects.detectors.files import TORCHVISION_FILES, TORCHVISION_URL
from vidgraph.extractors.objects.detectors.torchvision.models import trained
from vidgraph.pipeline.stages.objects import ObjectsStage


def stock_model():
    return trained(Choice(*list(shapes_detector().values())[:3]))


def predict(model, pixels):
    with torch.inference_mode():
        return model(list(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255))


@pytest.mark.parametrize("size", [(128, 128), (171, 113), (100, 230)])
def test_float32_equals_stock(size):
    pixels, _ = shape_frames(5, size)
    stage = ready(ObjectsStage, shapes_detector() | {"overlap": 1})
    assert_equal_stock(run(stage, pixels), predict(stock_model(), pixels), size)


def test_features_are_those_of_the_final_boxes():
    pixels, _ = shape_frames(2)
    found, model = run(ready(ObjectsStage, shapes_detector()), pixels), stock_model()
    with torch.inference_mode():
        images, _ = model.transform(list(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255))
        last = model.backbone.body(images.tensors)["1"]
        stock = roi_align(last, list(torch.tensor(found["boxes"])), 1, 1 / 16, aligned=True)
    np.testing.assert_allclose(found["features"].reshape(40, -1), stock.flatten(1), atol=1e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_half_precision_finds_the_same_things(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    pixels, _ = shape_frames(6, (160, 120))
    exact = run(ready(ObjectsStage, shapes_detector()), pixels)
    half = run(ready(ObjectsStage, shapes_detector(), "auto", device), pixels)
    assert_same_things(half, exact)


@pytest.mark.parametrize(
    ("name", "width"),
    [
        ("maskrcnn_resnet50_fpn", 2048),
        ("fasterrcnn_resnet50_fpn_v2", 2048),
        ("fasterrcnn_mobilenet_v3_large_320_fpn", 960),
    ],
)
def test_a_users_checkpoint_of_an_official_model(name, width, tmp_path):
    torch.manual_seed(0)
    pixels, _ = shape_frames(1, (96, 64))
    options = {"min_size": 64, "rpn_post_nms_top_n_test": 8}
    model = models.get_model(name, weights=None, weights_backbone=None, num_classes=3, **options)
    for layer in model.backbone.modules():  # statistics of this very frame keep values in range
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model.backbone(torch.randn(2, 3, 64, 96))
    state = model.eval().state_dict()
    if name == "maskrcnn_resnet50_fpn":  # as the official file names them
        for new, old in [
            (r"(rpn.head.conv)\.0\.0", r"\1"),
            (r"(_blocks\.\d)\.0", r"\1"),
            (r"mask_head\.(\d)\.0", lambda match: f"mask_head.mask_fcn{int(match[1]) + 1}"),
        ]:
            state = {re.sub(new, old, key): value for key, value in state.items()}
    torch.save({"model": state, "epoch": 3}, tmp_path / "own.pth")
    (tmp_path / "own.json").write_text('{"rpn_post_nms_top_n_test": 8}')
    files = {"weights": str(tmp_path / "own.pth"), "config": str(tmp_path / "own.json")}
    stage = ready(ObjectsStage, files | {"model": name, "size": 64, "overlap": 1, "count": 16})
    found = run(stage, pixels)
    assert_equal_stock(found, predict(model, pixels), (96, 64))
    assert found["features"].shape == (1, 16, width)
    assert stage.vocabulary()["labels"] == ["__background__", "class 1", "class 2", "object"]


def test_official_files_are_torchvisions():
    for name, file in TORCHVISION_FILES.items():
        assert models.get_model_weights(name).DEFAULT.url == TORCHVISION_URL + file


def test_a_checkpoint_of_another_model_is_refused():
    with pytest.raises(ModelError, match=r"shapes\.pth does not fit.*mask"):
        ready(ObjectsStage, shapes_detector() | {"objects.model": "fasterrcnn_resnet18_fpn"})


def test_a_wrapped_checkpoint_loads_and_a_diverged_one_is_not_taken_for_an_empty_frame(tmp_path):
    state = {f"model.{name}": value for name, value in stock_model().state_dict().items()}
    state["model.rpn.head.bbox_pred.bias"].fill_(torch.nan)
    torch.save({"state_dict": state}, tmp_path / "last.ckpt")
    stage = ready(
        ObjectsStage, shapes_detector() | {"objects.weights": str(tmp_path / "last.ckpt")}
    )
    with pytest.raises(AssertionError, match="proposals are not finite"):
        run(stage, shape_frames(1)[0])
