import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity
from torchvision import models

from support.shapes import shape_frames
from support.stages import batcher_of, begin, ready, results, run, timeline_of
from vidgraph.extractors.embeddings.files import TORCHVISION_VIDEO
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.runtime.weights import TORCHVISION_URL
from vidgraph.pipeline.stages.motion import MotionStage


def seeded(name, folder, **options):
    """A model with batch statistics that keep its values in range, and its settings."""
    torch.manual_seed(0)
    model = models.get_model(name, weights=None, num_classes=7, **options)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv3d):
            torch.nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, torch.nn.BatchNorm3d):
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(0.8, 1.2)
    torch.save(model.state_dict(), folder / "motion.pth")
    return model.eval(), {"model": name, "weights": str(folder / "motion.pth")}


@pytest.mark.parametrize(
    ("name", "length", "classifier"), [("s3d", 16, "classifier"), ("r2plus1d_18", 2, "fc")]
)
def test_features_equal_stock(name, length, classifier, tmp_path):
    model, settings = seeded(name, tmp_path)
    setattr(model, classifier, torch.nn.Identity())
    pixels, _ = shape_frames(20)
    clip = torch.from_numpy(pixels[10 - length // 2 : 10 + length // 2]).permute(0, 3, 1, 2)
    with torch.inference_mode():
        stock = model(models.get_model_weights(name).DEFAULT.transforms()(clip)[None])
    exact, half = (
        run(ready(MotionStage, settings | {"window": length}, p), pixels, sampled=[10], fps=15)
        for p in ("float32", "auto")
    )
    assert exact["features"].shape == (1, TORCHVISION_VIDEO[name][1])
    np.testing.assert_allclose(exact["features"], stock, atol=1e-4 * stock.max().item())
    assert cosine_similarity(torch.tensor(half["features"]).float(), stock) > 0.99


def test_windows_go_by_time_and_stay_inside_the_segment():
    timeline = timeline_of(np.zeros((40, 1, 1, 3)), fps=30, first=100)
    expected = [[100, 100, 100, 102], [116, 118, 120, 122], [135, 137, 139, 139]]
    assert timeline.windows(np.array([100, 120, 139]), 4, 15).tolist() == expected
    assert timeline_of(np.zeros((1, 1, 1, 3))).windows(np.array([0]), 3, 15).tolist() == [[0, 0, 0]]


def test_frames_are_forgotten_and_batching_changes_nothing(tmp_path):
    stage = ready(MotionStage, seeded("s3d", tmp_path)[1] | {"size": 32}, "auto")
    pixels, _ = shape_frames(150, (48, 48))
    how = {"sampled": [0, 0, 30, 36, 80, 149, 60], "fps": 15}
    (work, frames), batcher, held = begin(stage, pixels, **how), batcher_of(stage, 1), []
    for frame in frames:
        batcher.add(work, frame)
        held.append(len(work.windows["stage"]._frames))
    features = results(stage, work, batcher)["features"]
    assert max(held) < 16
    assert len(np.unique(features, axis=0)) == 6
    np.testing.assert_array_equal(features, run(stage, pixels, batch=50, **how)["features"])
    np.testing.assert_array_equal(
        features[6:], run(stage, pixels, sampled=[60], fps=15)["features"]
    )


def test_official_files_are_torchvisions():
    for name, (file, *_) in TORCHVISION_VIDEO.items():
        assert models.get_model_weights(name).DEFAULT.url == TORCHVISION_URL + file


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": 8}, "use 14"),
        ({"model": "i3d"}, "choose from s3d"),
        ({"model": "mc3_18"}, "fit"),
    ],
)
def test_what_cannot_work_is_refused(change, message, tmp_path):
    torch.save({"features.0": torch.zeros(1)}, tmp_path / "motion.pth")
    with pytest.raises(ModelError, match=message):
        ready(MotionStage, {"weights": str(tmp_path / "motion.pth")} | change)
