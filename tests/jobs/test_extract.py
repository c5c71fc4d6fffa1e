"""The main job on real footage and real weights, and changing a store without starting again."""

import json
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest
import torch

import vidgraph
from examples.world.clips import write_video
from support.commands import NO_NETWORKS, assert_same, parts, run, write_clip, write_corpus
from support.s3 import new_bucket
from support.shapes import shape_frames, shapes_detector
from vidgraph.extractors.embeddings.frame_network import FrameNetwork
from vidgraph.extractors.errors import ModelError
from vidgraph.manifests.samples import sample_folder
from vidgraph.pipeline.errors import RecipeError
from vidgraph.pipeline.stages.objects import ObjectsStage
from vidgraph.pipeline.stages.shots import ShotsStage

SMALL = {"frames.count": 4, "appearance.model": "resnet18.a1_in1k", "appearance.size": 64}


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "videos", 3)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.zarr"


def test_default_recipe_finds_people_and_bicycles(store, tmp_path):
    bikes = sample_folder(Path(__file__).parents[2] / "build" / "samples") / "bikes.mp4"
    page = tmp_path / "page.html"
    output = run("extract", bikes, "-o", store, "--set", "frames.count=8", "--page", page)
    assert output.startswith("1 extracted") and len(output.splitlines()) < 30
    assert "vidgraph.open" in output
    assert "bicycle" in page.read_text()
    opened = vidgraph.open(store)
    video = opened["bikes"]
    confident = video["objects/labels"][video["objects/scores"] > 0.9]
    assert {"person", "bicycle"} <= {opened.labels[label] for label in confident}
    assert video["frames/index"].tolist() == [int((i + 0.5) * 250 / 8) for i in range(8)]
    assert video["objects/features"].shape == (8, 20, 2048)
    assert video["appearance/features"].dtype == np.float16
    assert (np.sort(video["tracks/slots"]) == np.arange(20)).all()
    tracked = {opened.labels[label] for label in video["tracks/labels"]}
    assert {"person", "bicycle"} <= tracked and "airplane" not in tracked
    assert len(video["keyframes/shots"]) == 6
    assert len(video["graph/edges"])
    assert json.loads(run("info", store, "--json"))["videos"] == 1


def test_a_bad_video_fails_alone_and_is_retried(corpus, store):
    (corpus / "bad.mp4").write_text("<html>403</html>")
    output = run("extract", corpus, "-o", store, *NO_NETWORKS, status=1)
    assert "3 extracted, 0 already done, 1 failed" in output
    assert "bad.mp4" in vidgraph.open(store).failures["bad"]
    assert run("info", store, "--failures").startswith("bad: ")
    write_clip(corpus / "bad.mp4", 9)
    assert "1 extracted, 3 already done" in run("extract", corpus, "-o", store, *NO_NETWORKS)
    assert not vidgraph.open(store).failures


def test_a_rerun_does_only_new_videos_stages_and_changed_files(corpus, store):
    assert vidgraph.extract(corpus, store, settings=SMALL, only="shots").extracted == 3
    before = parts(store)
    assert vidgraph.extract(corpus, store, settings=SMALL, only="shots").complete == 3
    assert parts(store) == before

    assert vidgraph.extract(corpus, store, settings=SMALL, only="appearance").extracted == 3
    assert {part.parts[0] for part in parts(store) - before} == {"appearance"}

    write_clip(corpus / "new.mp4", 7)
    write_clip(corpus / "v0000.mp4", 8, frames=40)
    outcome = vidgraph.extract(corpus, store, settings=SMALL, only="shots,appearance")
    assert (outcome.extracted, outcome.complete) == (2, 2)
    assert vidgraph.open(store)["v0000"]["shots/start"].tolist() == [0, 20]


def test_weights_count_by_content_and_a_misfit_changes_nothing(corpus, store, tmp_path):
    import timm

    def extract(file, **more):
        settings = SMALL | {"appearance.weights": file}
        return vidgraph.extract(corpus, store, settings=settings, only="appearance", **more)

    first, moved = tmp_path / "first.pt", tmp_path / "moved.pt"
    torch.save(timm.create_model("resnet18").state_dict(), first)
    extract(first)
    shutil.copy(first, moved)
    assert extract(moved).complete == 3
    torch.save(timm.create_model("resnet18").state_dict(), first)
    with pytest.raises(RecipeError, match=r"appearance\.weights"):
        extract(first)
    torch.save(timm.create_model("resnet10t").state_dict(), first)
    with pytest.raises(ModelError):
        extract(first, redo="appearance")
    assert extract(moved).complete == 3


def test_relinking_needs_no_pixels_and_no_detector(tmp_path, store, monkeypatch):
    pixels, _ = shape_frames(1)
    clip = write_video(tmp_path / "shapes.mp4", pixels.repeat(8, axis=0))
    settings = shapes_detector() | {"frames.count": 8}
    vidgraph.extract(clip, store, settings=settings, only="graph")
    before = parts(store)
    clip.unlink()
    monkeypatch.delattr(ObjectsStage, "setup")
    settings["tracks.clip_length"] = 2
    outcome = vidgraph.extract([], store, settings=settings, only="tracks", redo="tracks")
    assert (outcome.extracted, outcome.failures) == (1, {})
    assert {part.parts[0] for part in parts(store) - before} == {"tracks", "graph"}


def test_stages_that_share_a_network_run_a_frame_once(corpus, store, monkeypatch):
    seen, call = [], FrameNetwork.__call__
    monkeypatch.setattr(
        FrameNetwork, "__call__", lambda self, x: seen.append((self, len(x))) or call(self, x)
    )
    same = {key.replace("appearance", "keyframes"): value for key, value in SMALL.items()}
    settings = SMALL | same | {"frames.count": 12}
    vidgraph.extract(corpus / "v0000.mp4", store, settings=settings, only="appearance,keyframes")
    assert len({network for network, _ in seen}) == 1
    assert sum(frames for _, frames in seen) == 12
    video = vidgraph.open(store)["v0000"]
    expected = video["appearance/features"][video["keyframes/index"]]
    np.testing.assert_array_equal(video["keyframes/features"], expected)


def test_a_value_that_is_not_finite_fails_its_video(corpus, store, monkeypatch):
    finish = ShotsStage.finish

    def spoil(self, video, gathered):
        arrays = finish(self, video, gathered)
        arrays["camera"][-1] = np.inf if video.entry.id == "v0001" else 0
        return arrays

    monkeypatch.setattr(ShotsStage, "finish", spoil)
    outcome = vidgraph.extract(corpus, store, only="shots")
    assert "shots/camera has a value that is not finite" in outcome.failures["v0001"]
    assert vidgraph.open(store).ids_with("shots") == ["v0000", "v0002"]


def test_dry_run_reports_and_writes_nothing(corpus, store, tmp_path):
    manifest = tmp_path / "list.txt"
    manifest.write_text("videos/v0000.mp4\nvideos/v0002.mp4\nvideos/gone.mp4\n")
    unobtainable = "objects.model=fasterrcnn_resnet50_fpn"
    output = run(
        "extract", manifest, "-o", store, "--dry-run", "--set=frames.step=1", "--set", unobtainable
    )
    for fact in ("Videos: 3", "Missing files: 1", "gone.mp4", "objects: 2", "13 sampled", "MB"):
        assert fact in output
    assert not store.exists()


def test_verify_names_damage_and_a_rerun_repairs_it(corpus, store):
    run("extract", corpus, "-o", store, *NO_NETWORKS)
    expected = vidgraph.open(store)["v0001"]["shots/start"]
    next(store.glob("shots/*/start/c.0")).unlink()
    assert "v0001" in run("verify", store, status=1)
    assert "3 already done" in run("extract", corpus, "-o", store, *NO_NETWORKS)
    run("verify", store, "--repair", status=1)
    run("extract", corpus, "-o", store, *NO_NETWORKS)
    run("compact", store)
    assert "3 videos checked, 0 damaged" in run("verify", store)
    np.testing.assert_array_equal(vidgraph.open(store)["v0001"]["shots/start"], expected)


def test_sources_and_store_on_s3(corpus, store):
    bucket = new_bucket()
    fsspec.filesystem("s3").put(str(corpus), f"{bucket}/videos", recursive=True)
    command = ("extract", f"{bucket}/videos", "-o", f"{bucket}/store.zarr", *NO_NETWORKS)
    assert "3 extracted" in run(*command)
    assert "3 already done" in run(*command)
    run("extract", corpus, "-o", store, *NO_NETWORKS)
    assert_same(f"{bucket}/store.zarr", store)


def test_import_export_view_and_copy_commands(corpus, store, tmp_path):
    settings = shapes_detector() | {"frames.count": 4}
    vidgraph.extract(corpus, store, settings=settings, only="tracks")
    (tmp_path / "i3d").mkdir()
    np.save(tmp_path / "i3d" / "v0001.npy", np.eye(3))
    assert "v0002: has no file" in run("import", store, tmp_path / "i3d", "--name", "i3d")
    assert (vidgraph.open(store)["v0001"]["i3d/features"] == np.eye(3)).all()
    (tmp_path / "ids.txt").write_text("v0002\n\n")
    run("export", store, "--format=mot", "-o", tmp_path / "mot", "--ids", tmp_path / "ids.txt")
    assert [file.stem for file in (tmp_path / "mot").rglob("v*.txt")] == ["v0002"]
    assert "--recipe ovp" in run("export", store, "--format=ovp", "-o", tmp_path / "ovp", status=2)
    run("copy", store, "-o", tmp_path / "part", "--ids", tmp_path / "ids.txt", "--only", "shots")
    assert list(vidgraph.open(tmp_path / "part").stages) == ["frames", "shots"]
    assert vidgraph.extract([], tmp_path / "part").complete == 1
    assert "shown: 1" in run("view", store, "v0001", "-o", tmp_path / "page.html")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "frames.cuont=3"], "Did you mean frames.count?"),
        (["--shard", "2/2"], "counts from 0"),
        (["--set", "objects.weights=nowhere.pt"], "nowhere.pt"),
    ],
)
def test_bad_usage_exits_with_2_before_any_work(corpus, store, options, message):
    output = run("extract", corpus, "-o", store, *options, status=2)
    assert message in output
    assert "Traceback" not in output
    assert not store.exists()


def test_a_folder_that_is_not_ours_is_left_alone(corpus):
    before = sorted(corpus.iterdir())
    assert str(corpus) in run("extract", corpus, "-o", corpus, *NO_NETWORKS, status=2)
    assert sorted(corpus.iterdir()) == before
