"""Decoders that hang or crash, and networks that run out of memory."""

from pathlib import Path

import numpy as np

import vidgraph
from support.commands import write_corpus
from support.faulty_stage import Brightness
from vidgraph.pipeline.stages.table import STAGES


def test_each_bad_video_fails_alone_and_the_networks_stay_loaded(tmp_path, monkeypatch):
    monkeypatch.setitem(STAGES, "brightness", Brightness)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    corpus = write_corpus(tmp_path / "videos", 3)
    for name in ("hangs", "crashes", "once", "raises"):
        (corpus / f"{name}.mp4").hardlink_to(corpus / "v0000.mp4")
    store = tmp_path / "store.zarr"
    settings = {"frames.count": 10}
    outcome = vidgraph.extract(corpus, store, settings=settings, only="brightness", deadline=3)
    assert outcome.failures.keys() == {"hangs", "crashes", "raises"}
    assert "hung" in outcome.failures["hangs"]
    assert "crashed" in outcome.failures["crashes"]
    assert "too dark" in outcome.failures["raises"]
    assert Brightness.setups == 1
    opened = vidgraph.open(store)
    assert opened.failures == outcome.failures
    assert opened.ids_with("brightness") == ["once", "v0000", "v0001", "v0002"]
    for video_id in opened.ids_with("brightness"):
        frames = vidgraph.read_frames(corpus / f"{video_id}.mp4", count=10).pixels
        np.testing.assert_allclose(
            opened[video_id]["brightness/mean"], frames.mean((1, 2, 3)), 1e-5
        )
