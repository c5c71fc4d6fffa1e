"""Each paper from drawn videos to a saved model, through its recipe and the real pipeline."""

import json
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from examples import all as everything
from examples import skill_concept
from support.shapes import shapes_detector
from vidgraph.jobs.exports.export import FORMATS, export


@pytest.mark.parametrize("paper", everything.EXPERIMENTS)
def test_a_recipe_feeds_its_model_and_its_export(paper, tmp_path, monkeypatch):
    monkeypatch.setattr(skill_concept, "SEPARATION_RATE", 1)
    experiment = everything.EXPERIMENTS[paper]
    everything.make_corpus(tmp_path / "world", experiment.corpus, 4, 2)
    settings = everything.overrides(tmp_path, shapes_detector())[paper]
    settings.pop("frames.count", None)  # VGT's export needs the recipe's own 32 frames
    everything.extract(tmp_path, paper, settings)
    options = replace(everything.synthetic_options(tmp_path, paper), steps=3, batch_size=4)
    if paper in FORMATS:
        export(options.store, paper, tmp_path / "exported")
        assert any(file.is_file() for file in (tmp_path / "exported").rglob("*"))

    scores = experiment.run(options)
    assert scores and scores == json.loads((options.output / "scores.json").read_text())
    assert all(0 <= score <= 100 for score in scores.values())

    loaded = replace(options, train=[], load=options.output, output=tmp_path / "loaded")
    assert experiment.run(loaded) == scores
    written = (folder / "predictions.json" for folder in (options.output, loaded.output))
    assert len({file.read_bytes() for file in written}) == 1

    # The same seed with other videos must teach the model something else.
    shuffled = replace(options, shuffle_videos=True, output=tmp_path / "shuffled")
    experiment.run(shuffled)
    a, b = (load_file(run.output / "model.safetensors") for run in (options, shuffled))
    assert any(not torch.equal(a[name], b[name]) for name in a if "pretrained" in name)
