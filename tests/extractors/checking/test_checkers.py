import numpy as np
import pytest
import torch
import transformers

from support.scenes import moving, scene
from vidgraph.extractors.checking.checkers import load_checker
from vidgraph.extractors.checking.choosing import choose
from vidgraph.extractors.checking.crops import cut, shrunk
from vidgraph.extractors.checking.files import saved_checker
from vidgraph.extractors.checking.imagenet import support, table
from vidgraph.extractors.checking.vit import load_vit
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.runtime.device import Device
from vidgraph.extractors.tracking.sightings import Sightings
from vidgraph.pipeline.stages.check import CheckSettings


def test_a_vit_gives_what_transformers_gives_and_others_are_refused(tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2, "image_size": 48}
    config = transformers.ViTConfig(**sizes, num_hidden_layers=2, num_labels=1000)
    config.initializer_range = 0.2
    stock = transformers.ViTForImageClassification(config).eval()
    stock.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text("{}")
    pixels = torch.randn(2, 3, 48, 48)
    ours = load_vit(saved_checker(str(tmp_path)), 48).eval()
    torch.testing.assert_close(ours(pixels), stock(pixels).logits, atol=1e-4, rtol=1e-4)
    device = Device.choose("cpu", "float32")
    assert load_checker(str(tmp_path), ["quasar"], device) is None
    with pytest.raises(ModelError, match="not ImageNet's"):
        load_checker(str(tmp_path), ["dog"], device)
    with pytest.raises(ModelError, match="needs a ViT that classifies"):
        saved_checker("facebook/detr-resnet-50")


def test_every_class_of_coco_has_classes_of_imagenet():
    classes = list(saved_checker(CheckSettings().model).config["id2label"].items())
    classes = [name for _, name in sorted(classes, key=lambda pair: int(pair[0]))]
    labels = [*table()["is"], *table()["suggests"]]
    assert len(set(labels)) == 80 and support(classes, labels).any(0).all()
    assert support(classes, ["bird", "A photo of a Motorbike", "quasar"]).sum(0).tolist() == [
        59,
        4,
        0,
    ]


def test_a_crop_shows_its_box_in_a_frame_that_was_shrunk():
    frame = torch.zeros((1, 1080, 1920, 3), dtype=torch.uint8)
    frame[0, 980:, 1820:] = 255
    boxes = np.array([[1820, 980, 1920, 1080], [0, 0, 0, 0], [-50, -50, 4000, 4000]], float)
    crops = cut([*shrunk(frame)] * 3, boxes, (1920, 1080), 16).float().mean((1, 2, 3)) / 255
    np.testing.assert_allclose(crops, [1 / 1.15**2, 0, 0.005], atol=0.03)


def test_labels_take_turns_and_each_crop_stands_for_its_own_thing():
    paths = [moving([100 * i, 0, 100 * i + 60, 60], [1, 0], 5) for i in range(6)]
    scores = np.tile([0.99, 0.98, 0.97, 0.8, 0.99, 0.6], (5, 1))
    scores[3, 3] = 0.9
    arrays = scene(paths, labels=[0, 0, 0, 1, 2, 1], scores=scores)
    objects = (
        arrays[f"objects/{n}"] for n in ("boxes", "scores", "labels", "valid", "descriptors")
    )
    others = (arrays[n] for n in ("frames/index", "frames/time", "shots/of_frame", "shots/camera"))
    best, rows = choose(Sightings(*objects, *others), np.array([0, 0, np.inf]), 3)
    who = arrays["who"]
    assert who[*best.T].tolist() == [0, 3, 1] and best[1, 0] == 3
    np.testing.assert_array_equal(rows, np.array([0, 2, -1, 1, -1, -1])[who])
