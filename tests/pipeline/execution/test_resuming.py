"""A long video whose run is killed, with real networks of every kind."""

import os
import sys
from collections import Counter

import psutil
import pytest
import torch
from torchvision import models

import vidgraph
from examples.world.clips import write_video
from support.commands import assert_same, gone, run, stored, wait_for
from support.s3 import new_bucket
from support.shapes import shape_frames, shapes_detector
from vidgraph.pipeline.execution import batching, worker
from vidgraph.pipeline.stages.appearance import AppearanceStage
from vidgraph.store.format.unfinished import Unfinished

FRAMES = 160
STAGES = "appearance,objects,motion"
# The command, saving after every batch however fast the processor is.
SHORT_TURNS = """
from vidgraph.jobs.cli import main
from vidgraph.pipeline.execution import worker
worker.TURN_SECONDS = 0.002
main()
"""


@pytest.fixture
def recorded(monkeypatch):
    """How many frames or windows each stage has computed in this process."""
    counts, keep = Counter(), batching.Batcher._launch

    def counting(batcher, stage, items, results):
        counts[stage] += len(items)
        keep(batcher, stage, items, results)

    monkeypatch.setattr(batching.Batcher, "_launch", counting)
    return counts


@pytest.mark.slow
def test_a_killed_video_goes_on_from_its_saved_results(tmp_path, recorded):
    video, store = write_video(tmp_path / "long.mp4", shape_frames(FRAMES)[0]), tmp_path / "killed"
    torch.save(models.video.mc3_18().state_dict(), tmp_path / "motion.pth")
    settings = shapes_detector() | {
        "frames.step": 2,
        "appearance.model": "resnet18.a1_in1k",
        "motion.model": "mc3_18",
        "motion.weights": str(tmp_path / "motion.pth"),
        "motion.window": 4,
        "motion.size": 32,
    }
    options = [f"--set={key}={value}" for key, value in settings.items()]
    options += [f"--only={STAGES}", "--commit-every=0"]
    job = psutil.Popen(
        [sys.executable, "-P", "-c", SHORT_TURNS, "extract", video, "-o", store, *options]
    )
    wait_for(lambda: len(list(store.glob("_unfinished/*/[!.]*"))) >= 15)
    children = job.children()
    job.kill()
    job.wait()
    gone(children)
    assert stored(store) == 0
    run("compact", store)
    run("verify", store)
    damaged = sorted(store.glob("_unfinished/*/[!.]*"))[2]
    damaged.write_bytes(damaged.read_bytes()[:-1000])

    vidgraph.extract(video, store, settings=settings, only=STAGES)
    resumed = recorded.copy()
    recorded.clear()
    vidgraph.extract(video, tmp_path / "clean", settings=settings, only=STAGES)
    assert all(0 < resumed[name] < recorded[name] for name in STAGES.split(","))
    assert_same(store, tmp_path / "clean")
    assert not list(store.glob("_unfinished/*/"))


@pytest.mark.parametrize(("step", "repeated"), [("compute", 0), ("finish", 64)])
def test_a_retry_keeps_saved_results_unless_they_were_at_fault(
    tmp_path, recorded, monkeypatch, step, repeated
):
    video, store = write_video(tmp_path / "long.mp4", shape_frames(64)[0]), tmp_path / "store"
    options = {"settings": {"frames.step": 1, "appearance.model": "resnet18.a1_in1k"}}
    options |= {"only": "appearance", "commit_every": 0}
    sound = getattr(AppearanceStage, step)

    def failing(stage, *given):
        if recorded["appearance"] >= 32:
            raise MemoryError
        return sound(stage, *given)

    with monkeypatch.context() as patch:
        patch.setattr(worker, "TURN_SECONDS", 0.002)
        patch.setattr(AppearanceStage, step, failing)
        assert vidgraph.extract(video, store, **options).failures
    assert vidgraph.extract(video, store, **options).extracted == 1
    assert recorded["appearance"] == 64 + repeated
    assert not list(store.glob("_unfinished/*/"))


@pytest.mark.parametrize("remote", [False, True])
def test_pieces_serve_only_their_own_video_and_provenance(tmp_path, remote):
    url = f"{new_bucket()}/store" if remote else tmp_path
    Unfinished(url).save("../a", "x", {"x/y": torch.arange(3).numpy()})
    pieces = Unfinished(url)
    assert "../a" in pieces and "a" not in pieces
    assert [piece["x/y"].tolist() for piece in pieces.load("../a", "x")] == [[0, 1, 2]]
    assert not list(pieces.load("../a", "y"))
    assert pieces.drop_abandoned() == 0
    pieces.drop(["a", "../a"])
    assert "../a" not in Unfinished(url)


def test_an_altered_piece_is_never_believed_and_an_abandoned_one_is_removed(tmp_path):
    pieces, values = Unfinished(tmp_path), torch.arange(5).numpy()
    pieces.save("a", "", {"x": values})
    (file,) = tmp_path.glob("*/*/*-*-*")
    sound = file.read_bytes()
    assert len(list(pieces.load("a", ""))) == 1
    for place in range(len(sound)):
        file.write_bytes(sound[:place] + bytes([sound[place] ^ 0x15]) + sound[place + 1 :])
        assert not list(pieces.load("a", ""))
    os.utime(file, (0, 0))
    assert pieces.drop_abandoned() == 1
    assert not file.exists()
