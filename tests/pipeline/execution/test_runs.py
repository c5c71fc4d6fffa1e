"""A stage that sees runs of frames together with another stage's rows."""

import numpy as np
import pytest

import vidgraph
from support.commands import write_corpus
from vidgraph.pipeline.stage import ReviewStage
from vidgraph.pipeline.stages.table import STAGES


class Sum(vidgraph.FrameStage):
    def compute(self, pixels):
        if self.name == "broken":
            raise ValueError("no good")
        return {"all": pixels.sum((1, 2, 3))}


class Review(ReviewStage):
    run_length, needs = 5, ("sum/all",)

    def compute(self, run):
        assert run.size == (96, 64)
        own = np.array([frame.sum().item() for frame in run.frames])
        return {"error": own - run.rows["sum/all"], "since": run.times - run.times[0]}


@pytest.fixture(autouse=True)
def built_in(monkeypatch):
    monkeypatch.setitem(STAGES, "review", Review)


@pytest.mark.parametrize("together", [True, False])
def test_each_frame_comes_with_its_own_rows_whether_new_or_stored(tmp_path, together):
    corpus, store = write_corpus(tmp_path / "videos", 3), tmp_path / "store"
    recipe = {"frames": {"count": 20}, "sum": {"kind": Sum}}
    if not together:
        vidgraph.extract(corpus, store, recipe)
    assert not vidgraph.extract(corpus, store, recipe | {"review": {}}).failures
    for video in map(vidgraph.open(store).get, ("v0000", "v0001", "v0002")):
        index, times = video["frames/index"], video["frames/time"]
        assert video["review/error"].tolist() == [0] * 20
        first = np.searchsorted(index, index // 5 * 5)
        np.testing.assert_allclose(video["review/since"], times - times[first])


def test_it_is_passed_over_if_what_it_needs_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(Review, "needs", ("broken/all",))
    recipe = {"broken": {"kind": Sum}, "review": {}}
    outcome = vidgraph.extract(write_corpus(tmp_path / "videos", 1), tmp_path / "store", recipe)
    assert list(outcome.failures.values()) == ["broken: ValueError: no good"]
