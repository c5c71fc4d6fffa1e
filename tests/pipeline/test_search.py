"""From videos to hits, with a small seeded CLIP. benchmarks/quality/search.py has real ones."""

import json
import shutil

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import vidgraph
from benchmarks.families import FAMILIES
from support.commands import write_corpus
from support.stores import make_store
from vidgraph.extractors.errors import ModelError
from vidgraph.jobs.cli import main
from vidgraph.pipeline.errors import RecipeError
from vidgraph.store.errors import StoreError


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    torch.manual_seed(0)
    family = FAMILIES["CLIP B/32"](folder / "clip", True)
    recipe = {"embedding": family.settings | {"frames": {"count": 4}}}
    vidgraph.extract(write_corpus(folder / "videos", 4), folder / "store.zarr", recipe)
    return folder / "store.zarr", family


def test_a_hit_is_the_frame_that_the_stock_model_finds_closest(made):
    store, family = vidgraph.open(made[0]), made[1]
    hits, [text] = vidgraph.search(made[0], "a dog"), family.texts(["a dog"])
    assert sorted(hit.id for hit in hits) == store.ids and hits.query == "a dog"
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    for hit in hits:
        numbers = (video := store[hit.id])["embedding/index"].tolist()
        cosines = family.stock(np.array(vidgraph.read_frames(video, index=numbers).pixels)) @ text
        assert cosines[numbers.index(hit.frame)] > cosines.max() - 0.01
        assert 0 <= hit.start < hit.end <= video.source.duration
        assert vidgraph.search(video, "a dog", top=2)[0].frame == hit.frame


def test_the_command_prints_hits_and_shows_them_on_a_page(made, tmp_path):
    def search(*options):
        done = CliRunner().invoke(main, ["search", str(made[0]), "<a dog>", *map(str, options)])
        assert done.exit_code == 0, done.output
        return done.stdout

    hits = vidgraph.search(made[0], "<a dog>", 2)
    printed = search("--top", 2, "--json", "--page", tmp_path / "hits.html")
    assert json.loads(printed) == [hit._asdict() for hit in hits]
    assert hits[0].id in (tmp_path / "hits.html").read_text()
    assert [line.split()[1] for line in search("--video", "v0001").splitlines()] == ["v0001"] * 4


def test_hits_are_exported_as_clips_best_first(made, tmp_path):
    ids = ["v0000", "v0002", "v0003"]
    vidgraph.export(made[0], "clips", tmp_path, ids, query="a dog", top=2)
    lines = map(json.loads, (tmp_path / "metadata.jsonl").read_text().splitlines())
    for hit, line in zip(vidgraph.search(made[0], "a dog", 2, ids=ids), lines, strict=True):
        video = vidgraph.open(made[0])[hit.id]
        wanted = vidgraph.read_frames(video, step=1, start=hit.start, end=hit.end)
        clip = vidgraph.read_frames(tmp_path / line["file_name"], step=1)
        assert line["id"] == hit.id and line["first_frame"] <= hit.frame <= line["last_frame"]
        assert clip.pixels.shape == wanted.pixels.shape
        assert np.abs(clip.pixels.astype(int) - wanted.pixels).mean((1, 2, 3)).max() < 8


def test_the_model_may_move_but_not_change(made, tmp_path):
    moved, other = (
        shutil.copytree(made[1].settings["model"], tmp_path / "moved"),
        tmp_path / "other",
    )
    assert vidgraph.search(made[0], "a", model=str(moved)) == vidgraph.search(made[0], "a")
    FAMILIES["CLIP B/32"](other, True)
    with pytest.raises(ModelError, match="not the model that made the store's embedding"):
        vidgraph.search(made[0], "a", model=str(other))


def test_what_cannot_be_searched_says_how_to_go_on(made, tmp_path):
    make_store(tmp_path / "plain.zarr", 1)
    with pytest.raises(StoreError, match="--recipe search"):
        vidgraph.search(tmp_path / "plain.zarr", "a dog")
    with pytest.raises(RecipeError, match="speech cannot be searched; the store has embedding"):
        vidgraph.search(made[0], "a dog", only="speech")
    with pytest.raises(RecipeError, match="empty"):
        vidgraph.search(made[0], " ")


def test_all_models_of_the_wrong_kind_are_named_before_any_work(made, tmp_path):
    clip, store = made[1].settings["model"], tmp_path / "store.zarr"
    models = {"objects": clip, "motion": clip, "speech": clip, "embedding": "facebook/dinov2-small"}
    models |= {"appearance": "openai/whisper-tiny", "keyframes": "facebook/detr-resnet-50"}
    settings = [f"--set={stage}.model={model}" for stage, model in models.items()]
    done = CliRunner().invoke(
        main, ["extract", str(made[0].with_name("videos")), "-o", str(store), *settings]
    )
    assert done.exit_code == 2 and not store.exists()
    assert all(f"{stage}.model needs" in done.output for stage in models), done.output
