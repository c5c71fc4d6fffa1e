import re
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from examples.world.shapes import KINDS
from support.shapes import shape_frames, shapes_detector
from support.stages import batcher_of, begin, ready, results, run
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.objects.boxes import iou
from vidgraph.extractors.objects.detectors import files
from vidgraph.pipeline.stages.objects import ObjectsSettings, ObjectsStage
from vidgraph.store.masks import paste


@cache
def shapes_stage(**settings):
    return ready(ObjectsStage, shapes_detector() | settings)


def unloaded(**settings):
    return ObjectsStage("objects", ObjectsSettings(**settings), "auto")


def test_it_finds_the_shapes_and_their_outlines():
    pixels, truths = shape_frames(25)
    stage = shapes_stage(threshold=0.5)
    found, names = run(stage, pixels), stage.vocabulary()["labels"]
    assert names == ["__background__", *KINDS, "object"]
    outlines = []
    for t, (shapes, boxes, masks) in enumerate(truths):
        pasted = paste(found["masks"][t], found["boxes"][t], (128, 128))
        for shape, box, mask in zip(shapes, boxes, masks, strict=True):
            named = np.array(names)[found["labels"][t]] == shape.kind
            for slot in np.flatnonzero(named & (iou(box, found["boxes"][t]) > 0.6))[:1]:
                outlines.append((pasted[slot] & mask).sum() / (pasted[slot] | mask).sum())
    assert len(outlines) >= 0.9 * max(found["valid"].sum(), sum(len(s) for s, _, _ in truths))
    assert np.mean(outlines) > 0.75
    assert not any(values[~found["valid"]].any() for values in found.values())


def test_an_rcnn_fills_every_slot_best_first_even_on_a_blank_frame():
    pixels, _ = shape_frames(4)
    pixels[0] = 0
    found = run(shapes_stage(count=36), pixels)
    assert found["valid"].all()
    assert (np.diff(found["scores"]) <= 0).all()
    assert found["features"].any(2).all()
    assert np.triu(iou(found["boxes"][:, :, None], found["boxes"][:, None]), 1).max() <= 0.9


def test_a_threshold_keeps_the_least_count():
    found = run(shapes_stage(threshold=0.9, min_count=6, masks=False), shape_frames(3)[0])
    assert found["valid"].sum(1).tolist() == [6, 6, 6]
    assert "masks" not in found


def test_repeated_frames_are_run_once_and_stored_in_each_place():
    pixels, _ = shape_frames(3)
    sampled = [10, 10, 12, 11, 12]
    assert [frame.number for frame in begin(shapes_stage(), pixels, sampled, first=10)[1]] == [
        10,
        11,
        12,
    ]
    each, repeated = (
        run(shapes_stage(), pixels),
        run(shapes_stage(), pixels, sampled=sampled, first=10),
    )
    for name, values in each.items():
        np.testing.assert_array_equal(repeated[name], values[[0, 0, 2, 1, 2]])


def test_given_boxes_replace_detection(tmp_path):
    pixels, truths = shape_frames(3)
    (x1, y1, x2, y2), mask = truths[0][1][-1], truths[0][2][-1]
    line = f"1,7,{x1},{y1},{x2 - x1},{y2 - y1}"
    path = tmp_path / "det.txt"
    path.write_text(f"{line},0.6\n{line},0.9\n3,1,-20,100,50,50,1\n3,2,130,130,9,9,0.5\n")
    found = run(shapes_stage(), pixels, boxes=str(path))
    assert found["valid"].sum(1).tolist() == [2, 0, 2]
    np.testing.assert_allclose(found["scores"][0, :2], [0.9, 0.6])
    assert found["boxes"][2, 0].tolist() == [-20, 100, 30, 150]
    assert (found["labels"][found["valid"]] == 1 + len(KINDS)).all()
    assert all(np.isfinite(values).all() for values in found.values())
    pasted = paste(found["masks"][0], found["boxes"][0], (128, 128))[0]
    assert (pasted & mask).sum() / (pasted | mask).sum() > 0.7


def test_videos_with_and_without_given_boxes_share_a_batch(tmp_path):
    pixels, _ = shape_frames(1)
    (tmp_path / "gt.txt").write_text("1,1,5,5,20,20,1\n")
    stage, batcher = shapes_stage(), batcher_of(shapes_stage(), 2)
    videos = [begin(stage, pixels), begin(stage, pixels, boxes=tmp_path / "gt.txt")]
    for work, [frame] in videos:
        batcher.add(work, frame)
    assert [results(stage, work, batcher)["valid"].sum() for work, _ in videos] == [20, 1]


def test_too_many_given_boxes_that_cannot_be_ranked_fail_the_video(tmp_path):
    path = tmp_path / "gt.txt"
    path.write_text("".join(f"2,{i},{i},5,20,20,1\n" for i in range(23)))
    work, frames = begin(unloaded(), np.zeros((2, 48, 48, 3)), boxes=str(path))
    assert re.search(r"gt\.txt, frame 2.*objects\.count to 23", work.failures["objects"])
    assert not frames


def test_detr_is_the_default_and_takes_another_networks_features():
    pixels, _ = shape_frames(1)
    own = run(ready(ObjectsStage, {"size": 128}, "auto"), pixels)
    assert own["features"].shape == (1, 20, 2048)
    assert own["features"].dtype == own["descriptors"].dtype == np.float16
    assert "masks" not in own
    found = run(shapes_stage(features="resnet18.a1_in1k", features_size=128), pixels)
    assert found["features"].shape == (1, 20, 512)


def test_class_names_from_a_file(tmp_path):
    path = tmp_path / "names.txt"
    path.write_bytes("\ufeffcarré\r\nb c\r\nd\r\n\r\n".encode())
    own = {key[8:]: value for key, value in shapes_detector().items()}
    stage = unloaded(**own | {"labels": str(path)})
    assert stage.vocabulary()["labels"] == ["__background__", "carré", "b c", "d", "object"]
    assert set(stage.files()) == {"weights", "config", "labels"}
    for wrong in (["a", "b"], ["a", "b", "c", "d"]):
        with pytest.raises(ModelError, match="has 3 classes"):
            unloaded(**own | {"labels": wrong}).vocabulary()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "yolo"}, "the choices are fasterrcnn_resnet50_fpn"),
        ({"model": "maskrcnn_resnet50_fpn"}, "cannot get.*set `weights` to its path"),
        ({"model": "maskrcnn_resnet101_fpn"}, "no official weights"),
        ({"model": "maskrcnn_resnet50_fpn", "weights": "absent.pth"}, "absent.pth: no such"),
    ],
)
def test_weights_that_cannot_be_had(settings, message, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(files, "TORCHVISION_URL", (tmp_path / "nowhere").as_uri() + "/")
    with pytest.raises(ModelError, match=message):
        unloaded(**settings).files()


def test_checking_weights_imports_no_torch():
    own = {key[8:]: value for key, value in shapes_detector().items()}
    code = (
        "import sys; from vidgraph.pipeline.stages import motion, objects, vectors\n"
        f"objects.ObjectsStage('o', objects.ObjectsSettings(**{own}), 'auto').files()\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
