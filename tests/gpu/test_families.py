"""Every family against its stock library, on a small seeded model in the library's own layout."""

from contextlib import closing

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity
from torchvision.ops import clip_boxes_to_image

from benchmarks.families import FAMILIES
from support.stages import ready, run
from vidgraph.extractors.embeddings.image_text import TextEncoder
from vidgraph.extractors.optimize.dead_leaves import dead_leaves
from vidgraph.extractors.runtime.device import Device
from vidgraph.pipeline.runtime import Runtime
from vidgraph.pipeline.stage import WindowStage
from vidgraph.pipeline.stages.objects import ObjectsStage

FRAMES = dead_leaves(3, 96, 144)
# Half precision takes the same path in the others. On a GPU, all are run in it.
HALF_ON_CPU = "DINOv2", "SigLIP B", "CLIP B/32, ", "RT-DETR ", "OWLv2", "Grounding", "VideoMAE"


def check_features(family, stage, precision):
    frames, how, given = FRAMES, {}, FRAMES
    if isinstance(stage, WindowStage):
        given = dead_leaves(4, 96, 144).repeat(stage.window // 2, 0).reshape(2, -1, 96, 144, 3)
        frames = np.concatenate(given)
        how = {"sampled": [stage.window // 2, stage.window * 3 // 2], "fps": stage.fps}
    found = torch.tensor(run(stage, frames, **how)["features"]).float()
    expected = family.stock(given)
    least, share = (0.9999, 0.05) if precision == "float32" else (0.99, 0.5)
    assert cosine_similarity(found, expected).min() > least
    assert (found - expected).norm(dim=1).max() < share * (expected[0] - expected[1]).norm()


def check_objects(family, stage, precision):
    found = run(stage, FRAMES)
    assert found["valid"].all() and np.ptp(found["features"], axis=1).any()
    for t, expected in enumerate(family.stock(FRAMES)):
        boxes = clip_boxes_to_image(expected["boxes"], FRAMES.shape[1:3])
        shown = (boxes[:, 2:] > boxes[:, :2]).all(1)
        scores, order = expected["scores"][shown].topk(3)
        assert scores[-1] > 0 and scores[0] < 1
        np.testing.assert_allclose(
            found["scores"][t, :3], scores, 0.01 if precision == "float32" else 0.2
        )
        if precision == "float32":
            gaps, slots = torch.cdist(boxes[shown][order], torch.tensor(found["boxes"][t])).min(1)
            assert gaps.max() < 0.5
            for slot, label in zip(slots, expected["labels"][shown][order], strict=True):
                same = (found["boxes"][t] == found["boxes"][t, slot]).all(1)
                assert int(label) in found["labels"][t, same]


@pytest.mark.parametrize("name", FAMILIES)
@torch.no_grad()
def test_it_agrees_with_its_library(name, where, tmp_path, caplog):
    torch.manual_seed(0)
    family = FAMILIES[name](tmp_path, True)
    finds = family.stage is ObjectsStage
    settings = family.settings | ({"count": 8, "overlap": 1} if finds else {})
    for precision in ["float32", *["auto"] * (where == "cuda" or name.startswith(HALF_ON_CPU))]:
        with closing(Runtime({}, where)) as runtime:
            runtime.device(precision)
            stage = ready(family.stage, settings, precision, where)
            (check_objects if finds else check_features)(family, stage, precision)
    if family.texts:
        texts = ["a dog", "two red hoops"]
        found = TextEncoder(settings["model"], Device.choose(where, "float32"))(texts)
        np.testing.assert_allclose(found, family.texts(texts), atol=1e-4)
    assert "runs unmodified" not in caplog.text
