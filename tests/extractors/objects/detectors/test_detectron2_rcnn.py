import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

pytest.importorskip("detectron2")

from detectron2.engine import DefaultPredictor
from detectron2.modeling import build_model
from detectron2.structures import Boxes

from support.detectron2_shapes import detectron2_detector
from support.shapes import assert_equal_stock, assert_same_things, shape_frames
from support.stages import ready, run
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.objects.detectors.choice import Choice
from vidgraph.extractors.objects.detectors.detectron2.models import labels, read_config
from vidgraph.extractors.objects.detectors.files import VISUAL_GENOME
from vidgraph.pipeline.stages.objects import ObjectsSettings, ObjectsStage

pytestmark = pytest.mark.detectron2
KINDS = ["fpn", "c4", "cascade"]


def predictor_of(settings):
    config = read_config(settings["config"])
    config.MODEL.WEIGHTS = settings["weights"]
    return DefaultPredictor(config)


def predict(predictor, pixels):
    for frame in pixels:
        found = predictor(frame[:, :, ::-1])["instances"]
        masks = {"masks": found.pred_masks[:, None]} if found.has("pred_masks") else {}
        boxes = found.pred_boxes.tensor
        yield {"boxes": boxes, "scores": found.scores, "labels": found.pred_classes, **masks}


@pytest.mark.parametrize("size", [(150, 128), (171, 113), (150, 230)])
@pytest.mark.parametrize("kind", KINDS)
def test_float32_equals_the_default_predictor(kind, size):
    settings, (pixels, truths) = detectron2_detector(kind), shape_frames(5, size)
    found = run(ready(ObjectsStage, settings | {"overlap": 1, "count": 36}), pixels)
    stock = list(predict(predictor_of(settings), pixels))
    assert_equal_stock(found, stock, size, whole_pixels=False)
    assert (found["scores"] > 0.5).sum() >= 0.6 * sum(len(shapes) for shapes, _, _ in truths)
    assert found["valid"].all()


@pytest.mark.parametrize("kind", KINDS)
def test_half_precision_finds_the_same_things(kind):
    settings, (pixels, _) = detectron2_detector(kind), shape_frames(6, (160, 120))
    exact, half = (run(ready(ObjectsStage, settings, p), pixels) for p in ("float32", "auto"))
    assert_same_things(half, exact)


def test_c4_features_are_res5_of_the_final_boxes():
    settings, (pixels, _) = detectron2_detector("c4"), shape_frames(1)
    found, model = run(ready(ObjectsStage, settings), pixels), predictor_of(settings).model
    with torch.inference_mode():
        image = torch.from_numpy(pixels[0]).permute(2, 0, 1).flip(0)
        maps = model.backbone(model.preprocess_image([{"image": image}]).tensor)
        boxes = [Boxes(torch.tensor(found["boxes"][0]))]
        stock = model.roi_heads._shared_roi_transform([maps["res4"]], boxes).mean((2, 3))
    np.testing.assert_allclose(found["features"][0], stock, atol=1e-3, rtol=1e-3)


def test_the_visual_genome_config_takes_a_checkpoint_with_an_attribute_head(tmp_path):
    torch.manual_seed(0)
    state = build_model(read_config(VISUAL_GENOME)).state_dict()
    for name in state:
        if name.endswith("conv3.norm.weight"):
            state[name] *= 0.05  # keeps a hundred untrained layers in range
    state["backbone.stem.conv1.weight"] /= 100
    state["roi_heads.attribute_predictor.obj_embed.weight"] = torch.zeros(1601, 256)
    torch.save({"model": state}, tmp_path / "vg.pth")
    settings = {
        "model": "detectron2",
        "config": "visual-genome",
        "weights": str(tmp_path / "vg.pth"),
    }
    stage = ready(ObjectsStage, settings | {"size": 48, "count": 3}, "auto")
    found = run(stage, shape_frames(1)[0])
    assert found["features"].shape == (1, 3, 2048)
    assert found["valid"].all()
    assert len(stage.vocabulary()["labels"]) == 1601


def test_a_model_zoo_name_brings_its_class_names_and_its_base():
    name = "COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml"
    settings = {"model": "detectron2", "config": name, "weights": __file__}
    assert labels(Choice(**settings))[:2] == ["person", "bicycle"]
    assert len(ObjectsStage("objects", ObjectsSettings(**settings), "auto").files()) == 3


def test_a_checkpoint_of_another_model_is_refused():
    settings = detectron2_detector("fpn") | {"weights": detectron2_detector("c4")["weights"]}
    with pytest.raises(ModelError, match=r"c4\.pkl does not fit"):
        ready(ObjectsStage, settings)


def test_other_architectures_are_refused():
    config = "COCO-Detection/rpn_R_50_C4_1x.yaml"
    with pytest.raises(ModelError, match="META_ARCHITECTURE is ProposalNetwork"):
        ready(ObjectsStage, detectron2_detector("fpn") | {"config": config})


def test_no_file_runs_code(tmp_path):
    marker = tmp_path / "ran"

    class Touch:
        def __reduce__(self):
            return Path.touch, (marker,)

    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"model": Touch()}))
    torch.save({"model": Touch()}, tmp_path / "a.pth")
    (tmp_path / "a.yaml").write_text(f"SEED: !!python/object/apply:os.mkdir ['{marker}']")
    (tmp_path / "b.yaml").write_text("_BASE_: a.yaml")
    (tmp_path / "a.py").write_text(f"import os\nos.mkdir('{marker}')")
    for name in ("a.pkl", "a.pth", "a.yaml", "b.yaml", "a.py"):
        key = "weights" if name in ("a.pkl", "a.pth") else "config"
        with pytest.raises(ModelError, match=r"a\.(pkl|pth|yaml|py) is not"):
            ready(ObjectsStage, detectron2_detector("fpn") | {key: str(tmp_path / name)})
    assert not marker.exists()
