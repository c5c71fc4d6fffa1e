"""The store knows its videos and its recipe, and a redo loses nothing."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from pydantic import create_model

import vidgraph
from support.commands import contents, run, start, wait_for, write_clip, write_corpus
from support.shapes import shapes_detector
from support.stores import files_of
from vidgraph.pipeline.errors import RecipeError
from vidgraph.pipeline.stages.shots import ShotsStage

FOUR, EIGHT = {"frames.count": 4}, {"frames.count": 8}


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "videos", 6)


@pytest.fixture
def store(tmp_path, corpus):
    vidgraph.extract(corpus, tmp_path / "corpus.zarr", settings=FOUR, only="shots")
    return tmp_path / "corpus.zarr"


def lengths(store):
    opened = vidgraph.open(store)
    return [len(opened[id].get("shots/of_frame", ())) for id in opened]


def test_a_redo_in_shards_sees_every_video(store):
    vidgraph.extract([], store, settings=EIGHT, redo="frames", shard=(0, 2))
    assert set(lengths(store)) == {0, 8} and len(vidgraph.open(store)) == 6
    vidgraph.extract([], store, settings=EIGHT, redo="frames", shard=(1, 2))
    assert lengths(store) == [8] * 6


@pytest.mark.slow
def test_a_first_run_and_a_redo_that_are_killed_go_on_without_a_source(tmp_path):
    corpus, store = write_corpus(tmp_path / "videos", 300), tmp_path / "store.zarr"
    for count, options in (4, [corpus, "--only=shots"]), (8, ["--redo=frames"]):
        job = start(
            "extract", *options, "-o", store, f"--set=frames.count={count}", "--commit-every=0"
        )
        wait_for(lambda: (store / "zarr.json").exists() and count in lengths(store))  # noqa: B023
        job.kill()
        job.communicate()
        assert lengths(store).count(count) < 300
        run("extract", "-o", store)
        assert lengths(store) == [count] * 300


def test_a_redo_covers_the_videos_that_its_sources_leave_out(corpus, store):
    assert (
        vidgraph.extract(corpus / "v0000.mp4", store, settings=EIGHT, redo="frames").extracted == 6
    )


def test_a_redo_that_fails_everywhere_changes_nothing(store):
    before = contents(store)
    output = run("extract", "-o", store, "--set=frames.fps=1000000", "--redo=frames", status=1)
    assert "keeps those that it had" in output
    run("compact", store)
    assert contents(store) == before
    assert vidgraph.open(store).stages["frames"].settings["count"] == 4


def test_redoing_back_computes_nothing_and_needs_no_files(corpus, store):
    before = contents(store)
    vidgraph.extract([], store, settings=EIGHT, redo="frames")
    after = contents(store)
    shutil.rmtree(corpus)
    for settings, expected in (FOUR, before), (EIGHT, after):
        outcome = vidgraph.extract([], store, settings=settings, redo="frames")
        assert (outcome.extracted, outcome.complete, contents(store)) == (0, 6, expected)


def test_a_missing_file_fails_alone_and_keeps_its_old_results_through_compact(corpus, store):
    before = contents(store)
    (corpus / "v0001.mp4").unlink()
    outcome = vidgraph.extract([], store, settings=EIGHT, redo="frames")
    assert (outcome.extracted, list(outcome.failures)) == (5, ["v0001"])
    assert "v0001: lacks frames, shots" in run("verify", store)
    assert "stay until their replacements exist" in run("compact", store)
    assert not vidgraph.extract([], store, settings=FOUR, redo="frames").failures
    assert contents(store) == before and not vidgraph.open(store).failures


def test_the_plain_zarr_example_gives_current_arrays_after_each_redo(tmp_path, corpus, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/store.md").read_text()
    example = re.search(r"```python\n(import zarr\n.*?)```", page, re.S)[1]
    monkeypatch.chdir(tmp_path)
    clip, settings = write_clip(tmp_path / "clip.mp4", 0), shapes_detector() | FOUR
    for count in 3, 5, 3, 4:
        settings["objects.count"] = count
        vidgraph.extract(clip, "corpus.zarr", settings=settings, only="objects", redo="objects")
        exec(example, scope := {})
        assert scope["boxes"].shape == (4, count, 4)
        assert (scope["boxes"] == vidgraph.open("corpus.zarr")["clip"]["objects/boxes"]).all()


def test_set_changes_only_the_keys_that_it_names(tmp_path, corpus):
    store, settings = tmp_path / "s", shapes_detector() | FOUR | {"tracks.clip_length": 2}
    vidgraph.extract(corpus / "v0000.mp4", store, settings=settings, only="tracks")
    before = vidgraph.open(store).stages
    run("extract", "-o", store, "--set", "tracks.method=vgt", "--redo", "tracks")
    after = vidgraph.open(store).stages
    assert after.pop("tracks").settings == before.pop("tracks").settings | {"method": "vgt"}
    assert after == before
    assert vidgraph.extract(corpus, store).extracted == 5
    assert list(vidgraph.open(store).stages) == [*before, "tracks"]

    changes = ["--set=frames.count=2", "--set=objects.count=3", "--set=tracks.max_gap=1"]
    refusal = run("extract", "-o", store, *changes, status=2)
    for fact in (
        "frames.count is 4 in the store and 2 now",
        "objects.count is 20 in the store and 3 now",
        "tracks.max_gap is 3.0 in the store and 1.0 now",
        "--redo frames,objects,tracks",
        "objects: 6 videos from their files",
        "tracks: 6 videos from stored arrays",
    ):
        assert fact in refusal


def test_a_setting_that_the_store_lacks_counts_as_its_default(corpus, store, monkeypatch):
    newer = create_model("Newer", __base__=ShotsStage.Settings, keen=(int, 1))
    monkeypatch.setattr(ShotsStage, "Settings", newer)
    before = files_of(store)
    assert vidgraph.extract(corpus, store).complete == 6 and files_of(store) == before
    with pytest.raises(RecipeError, match=r"shots\.keen is 1 in the store and 2 now"):
        vidgraph.extract(corpus, store, settings={"shots.keen": 2})


def test_results_of_two_revisions_never_mix(corpus, store, monkeypatch):
    revision = ShotsStage.revision
    monkeypatch.setattr(ShotsStage, "revision", revision + 1)
    write_clip(corpus / "new.mp4", 9)
    with pytest.raises(RecipeError, match=f"revision of shots is {revision} in the store"):
        vidgraph.extract(corpus, store)
    assert vidgraph.extract(corpus, store, redo="shots").extracted == 7
    assert json.loads(run("info", store, "--json"))["stages"]["shots"]["revision"] == revision + 1


def test_a_detectors_folder_may_move_but_its_config_may_not_change(tmp_path, corpus, monkeypatch):
    from benchmarks.seeded import seeded_workload

    folder = Path(seeded_workload(tmp_path, "cpu", frames=1, size=64).detector)
    store, settings = tmp_path / "s", {"frames.count": 1, "objects.size": 64}
    settings["objects.model"] = str(folder)
    vidgraph.extract(corpus / "v0000.mp4", store, settings=settings, only="objects")
    moved = folder.rename(tmp_path / "moved")
    monkeypatch.chdir(tmp_path)
    assert vidgraph.extract([], store, settings={"objects.model": "moved"}).complete == 1
    monkeypatch.chdir(corpus)
    assert vidgraph.extract("v0001.mp4", store).extracted == 1
    config = json.loads((moved / "config.json").read_text())
    (moved / "config.json").write_text(json.dumps(config | {"encoder_attention_heads": 1}))
    with pytest.raises(RecipeError, match=r"objects\.model is a file with the hash"):
        vidgraph.extract([], store)


def test_a_new_stage_that_fails_takes_nothing_from_the_others(corpus, store, tmp_path, caplog):
    for id in "v0001", "v0002":
        (corpus / f"{id}.mp4").unlink()
    outcome = vidgraph.extract([], store, settings=shapes_detector())
    assert list(outcome.failures) == list(vidgraph.open(store).failures) == ["v0001", "v0002"]
    assert len(vidgraph.Dataset(store, ["shots/start"])) == 6
    with pytest.warns(UserWarning, match="2 of the 6 videos"):
        assert len(vidgraph.Dataset(store, ["objects/boxes"])) == 4
    output = run("export", store, "--format=parquet", "-o", tmp_path / "out")
    assert "2 of the 6 videos" in output and "exported: 4" in output
    assert np.unique(lengths(store)).tolist() == [4]
