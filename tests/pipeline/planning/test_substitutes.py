import pytest
from click.testing import CliRunner
from huggingface_hub import constants

from support.commands import write_clip
from vidgraph.extractors.objects.detectors import files
from vidgraph.jobs.cli import main
from vidgraph.pipeline.planning.recipe import load_recipe


@pytest.fixture
def no_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(files, "TORCHVISION_URL", (tmp_path / "nowhere").as_uri() + "/")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))


def test_vgt_without_its_weights_gives_both_ways_on_in_one_message(tmp_path, no_weights):
    clip, store = write_clip(tmp_path / "a.mp4", 0), tmp_path / "store"
    result = CliRunner().invoke(main, ["extract", str(clip), "-o", str(store), "--recipe", "vgt"])
    assert result.exit_code == 2 and result.output.count("Error:") == 1 and not store.exists()
    for setting in "appearance.weights", "objects.weights", "objects.features_weights":
        assert setting in result.output
    pairs = (option.partition("=") for option in result.output.splitlines()[-1].split()[1::2])
    ours = load_recipe("vgt", {key: value or None for key, _, value in pairs}).stages
    for name in "appearance", "objects":
        assert ours[name].settings.model == load_recipe().stages[name].settings.model
    assert ours["objects"].settings.features is None
