"""Batches across videos, on a device that answers late or runs out of memory."""

import threading
import time

import numpy as np
import psutil
import pytest
import torch

import vidgraph
from benchmarks.seeded import write_corpus
from examples.world.clips import write_video
from support.commands import assert_same
from support.shapes import shape_frames, shapes_detector
from support.stages import batcher_of, begin, ready, results
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.runtime.device import Device, Mark, call_sizes
from vidgraph.pipeline.errors import VideoError
from vidgraph.pipeline.execution import batching, shortage
from vidgraph.pipeline.execution.deriving import DerivingProcess
from vidgraph.pipeline.stages.graph import GraphStage
from vidgraph.pipeline.stages.tracks import TracksStage
from vidgraph.store.writer import Writer


class Mean(vidgraph.FrameStage):
    counts, refuses = [], staticmethod(lambda pixels: False)

    def compute(self, pixels):
        if self.refuses(pixels):
            raise torch.OutOfMemoryError("CUDA out of memory")
        self.counts.append(len(pixels))
        return {"mean": pixels.flatten(1).float().mean(1)}


class WindowMean(vidgraph.WindowStage):
    window, fps = 2, 25

    def compute(self, windows):
        return Mean().compute(windows)


@pytest.fixture(autouse=True)
def forget_counts():
    Mean.counts.clear()


def grey(levels, side=4):
    return np.uint8(levels)[:, None, None, None] * np.ones((side, side, 3), np.uint8)


def feed(stage, batcher, *videos):
    """The videos' frames in turn, as several decoders would send them."""
    begun = [begin(stage, pixels) for pixels in videos]
    for turn in range(max(map(len, videos))):
        for work, frames in begun:
            for frame in frames[turn : turn + 1]:
                batcher.add(work, frame)
    return [work for work, _ in begun]


@pytest.mark.parametrize("kind", [Mean, WindowMean])
def test_videos_of_one_size_share_batches_and_keep_their_own_rows(kind, monkeypatch):
    monkeypatch.setattr(batching, "WINDOW_FRAMES", 12)
    monkeypatch.setattr(Mark, "is_reached", lambda _: False)
    batcher = batcher_of(stage := ready(kind, {}), 6)
    works = feed(stage, batcher, grey([1] * 3), grey([2] * 2, side=8), grey([3] * 9))
    assert Mean.counts == [6, 6] and batcher.in_flight == 12 and not batcher.drained(works[0])
    means = [results(stage, work, batcher)["mean"].tolist() for work in works]
    assert means == [[1] * 3, [2] * 2, [3] * 9] and Mean.counts == [6, 6, 2]


def test_the_host_stays_only_a_few_batches_ahead(monkeypatch):
    monkeypatch.setattr(Mark, "is_reached", lambda _: False)
    batcher = batcher_of(stage := ready(Mean, {}), 2)
    [work] = feed(stage, batcher, grey(range(100)))
    assert 2 < batcher.in_flight <= 2 * (batching.IN_FLIGHT + 1)
    assert results(stage, work, batcher)["mean"].tolist() == list(range(100))


def test_a_value_that_is_not_finite_fails_only_its_video(monkeypatch):
    monkeypatch.setattr(Mean, "compute", lambda _, pixels: {"x": (1 / pixels[:, 0, 0]).half()})
    batcher = batcher_of(stage := ready(Mean, {}), 4)
    bad, good = feed(stage, batcher, grey([1, 0]), grey([1, 2]))
    assert "not finite" in bad.failures["stage"]
    assert results(stage, good, batcher)["x"][:, 0].tolist() == [1, 0.5]


def test_a_passing_shortage_fails_nothing_and_the_batch_grows_back(monkeypatch):
    refusals, pauses = iter([True] * 6), []
    monkeypatch.setattr(Mean, "refuses", staticmethod(lambda _: next(refusals, False)))
    monkeypatch.setattr(shortage.time, "sleep", pauses.append)
    batcher = batcher_of(stage := ready(Mean, {}), 8)
    for work in feed(stage, batcher, grey(range(100)), grey(range(100))):
        assert results(stage, work, batcher)["mean"].tolist() == list(range(100))
    assert len(pauses) == 3 and Mean.counts[0] == 1 and Mean.counts[-5:] == [8] * 5


def test_a_frame_that_never_fits_fails_alone(monkeypatch):
    monkeypatch.setattr(Mean, "refuses", staticmethod(lambda pixels: pixels.shape[1] > 4))
    monkeypatch.setattr(shortage.time, "sleep", lambda _: None)
    batcher = batcher_of(stage := ready(Mean, {}), 2)
    small, large = feed(stage, batcher, grey([5] * 4), grey([6] * 2, side=64))
    assert "out of memory" in large.failures["stage"]
    assert results(stage, small, batcher)["mean"].tolist() == [5] * 4


def test_a_lasting_shortage_stops_the_run_and_fails_no_video(tmp_path, monkeypatch):
    videos, store = write_corpus(tmp_path, 8, 8, [(32, 32)]), tmp_path / "store.zarr"
    recipe = {"mean": {"kind": Mean}}
    with monkeypatch.context() as patch:
        patch.setattr(Mean, "refuses", staticmethod(lambda _: sum(Mean.counts) >= 40))
        patch.setattr(shortage, "time", type("Instant", (), {"sleep": lambda _: None}))
        with pytest.raises(ModelError, match="mean has had no memory for one frame"):
            vidgraph.extract(videos, store, recipe)
    done = len(vidgraph.open(store))
    assert 0 < done < 8 and not vidgraph.open(store).failures
    assert vidgraph.extract(videos, store, recipe).extracted == 8 - done


def test_the_device_is_fed_while_videos_are_finished_and_written(tmp_path, monkeypatch):
    threads, commit = set(), Writer.commit

    class Last(vidgraph.DerivedStage):
        needs = ("mean/mean",)

        def compute(self, video):
            threads.add(threading.current_thread())
            deadline = time.monotonic() + 60
            while sum(Mean.counts) < 3 * 8 and time.monotonic() < deadline:
                time.sleep(0.01)
            return {"computed": [sum(Mean.counts)]}

    def watched(writer):
        threads.add(threading.current_thread())
        commit(writer)

    monkeypatch.setattr(Writer, "commit", watched)
    monkeypatch.setattr(Device, "runs_ahead", True)
    videos = write_corpus(tmp_path, 3, 8, [(32, 32), (32, 48), (48, 32)])
    vidgraph.extract(videos, tmp_path / "s", {"mean": {"kind": Mean}, "last": {"kind": Last}})
    store = vidgraph.open(tmp_path / "s")
    assert [store[id]["last/computed"][0] for id in store] == [24] * 3
    assert threads - {threading.current_thread()}


@pytest.mark.parametrize("most", [1, 2, 8, 32])
def test_any_count_falls_into_three_shapes_with_few_frames_to_spare(most):
    for count in range(1, 100):
        sizes = call_sizes(count, most)
        assert set(sizes) <= {1, most // 4, most} and 0 <= sum(sizes) - count < 8
        assert sizes.count(1) <= 2 or most < 4


def test_frames_that_fill_up_a_call_leave_no_trace():
    device, counts = Device(torch.device("cpu"), torch.float32, "auto", 1, 4, pads=True), []
    found = device.map(lambda x: counts.append(len(x)) or {"twice": 2 * x}, torch.arange(6))
    assert counts == [4, 4] and found["twice"].tolist() == [0, 2, 4, 6, 8, 10]


def test_tracks_and_graphs_are_the_same_from_processes_of_their_own(tmp_path, monkeypatch):
    videos = [
        write_video(tmp_path / f"{n}.mp4", shape_frames(1, seed=n)[0].repeat(3, 0))
        for n in range(3)
    ]
    options = {"settings": shapes_detector() | {"frames.count": 3}, "only": "graph"}
    vidgraph.extract(videos, tmp_path / "here", **options)
    monkeypatch.setattr(Device, "runs_ahead", True)
    for kind in (TracksStage, GraphStage):
        monkeypatch.setattr(kind, "compute", None)  # only in this process
    assert not vidgraph.extract(videos, tmp_path / "apart", **options).failures
    assert_same(tmp_path / "here", tmp_path / "apart")
    assert any(len(video["graph/edges"]) for video in vidgraph.open(tmp_path / "apart").values())
    assert not [each for each in psutil.Process().children() if "deriving" in str(each.cmdline())]


def test_an_error_or_a_death_in_such_a_process_costs_one_video():
    stage, process = ready(TracksStage, {"check": False}), DerivingProcess()
    for _ in range(2):
        with pytest.raises(KeyError, match="objects/boxes"):
            process.compute(stage, {})
        process._child.kill()
        with pytest.raises(VideoError, match="was lost"):
            process.compute(stage, {})
