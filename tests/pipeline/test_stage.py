"""Stages that users write, through the command and through Python."""

import json
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import vidgraph
from support.commands import assert_same, run, write_clip, write_corpus
from support.stores import files_of
from vidgraph.pipeline.errors import RecipeError

MINE = """
import vidgraph

class Brightness(vidgraph.FrameStage):
    revision = 1

    class Settings(vidgraph.Settings):
        scale: float = 1.0

    def compute(self, pixels):
        return {"mean": pixels.float().mean((1, 2, 3)) * self.settings.scale}

class Brightest(vidgraph.DerivedStage):
    needs = ("brightness/mean",)

    def compute(self, video):
        return {"row": video["brightness/mean"].argmax()[None], "note": ["text is an array too"]}
"""
RECIPE = """
[brightest]
kind = "mine:Brightest"

[brightness]
kind = "mine:Brightness"
scale = 2

[brightness.frames]
fps = 5
"""


class Mean(vidgraph.FrameStage):
    def compute(self, pixels):
        return {"mean": pixels.float().mean((1, 2, 3))}


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "videos", 3)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def recipe(tmp_path):
    (folder := tmp_path / "code").mkdir()
    (folder / "mine.py").write_text(MINE)
    (folder / "mine.toml").write_text(RECIPE)
    return folder / "mine.toml"


def test_a_module_beside_the_recipe_runs_with_and_without_ray(corpus, store, recipe, tmp_path):
    run("extract", corpus, "-o", store, "--recipe", recipe, cwd=tmp_path)
    run("extract", corpus, "-o", tmp_path / "ray", "--recipe", recipe, "--ray=local", cwd=tmp_path)
    assert_same(store, tmp_path / "ray")
    video, frames = vidgraph.open(store)["v0002"], vidgraph.read_frames(corpus / "v0002.mp4", fps=5)
    np.testing.assert_allclose(video["brightness/mean"], 2 * frames.pixels.mean((1, 2, 3)), 1e-5)
    assert video["brightness/index"].tolist() == frames.index.tolist()
    assert video["brightness/time"].tolist() == frames.time.tolist()
    assert video["brightest/row"].tolist() == [video["brightness/mean"].argmax()]
    assert vidgraph.Dataset(store, ["brightest/note"])[0] == {
        "brightest/note": ["text is an array too"]
    }

    (recipe.parent / "mine.py").write_text("raise SystemExit('imported')")
    assert "brightest/note" in run("info", store, cwd=recipe.parent)
    run("verify", store, cwd=recipe.parent)
    assert "3 extracted" in run("extract", "-o", store, "--set=frames.count=2", "--redo=frames")
    assert_same_stages(store, tmp_path / "ray", "bright")
    write_clip(corpus / "new.mp4", 9)
    assert "cannot load mine:" in run("extract", corpus, "-o", store, status=2)


def assert_same_stages(first, second, prefix):
    first, second = vidgraph.open(first), vidgraph.open(second)
    for id in first:
        for name in (name for name in second[id] if name.startswith(prefix)):
            np.testing.assert_array_equal(first[id][name], second[id][name])


def test_an_edited_module_counts_and_its_revision_guards_the_store(corpus, store, recipe):
    vidgraph.extract(corpus, store, recipe)
    assert "mine" not in sys.modules and str(recipe.parent) not in sys.path
    (recipe.parent / "mine.py").write_text(MINE.replace("revision = 1", "revision = 10"))
    with pytest.raises(RecipeError, match="revision of brightness is 1 in the store and 10 now"):
        vidgraph.extract(corpus, store, recipe)
    settings = {"brightness.frames.count": 2, "brightness.scale": None}
    assert vidgraph.extract([], store, recipe, settings, redo="brightness").extracted == 3
    assert vidgraph.open(store)["v0000"].shape("brightness/mean") == (2,)


@pytest.mark.parametrize("ray", [None, "local"])
def test_a_class_from_a_script(corpus, store, tmp_path, ray):
    call = 'recipe = {"b": {"kind": Brightness, "scale": 0}, "frames": {"count": 3}}\n'
    call += (
        f"print(vidgraph.extract({str(corpus)!r}, {str(store)!r}, recipe, ray={ray!r}).extracted)"
    )
    (tmp_path / "script.py").write_text(MINE + call)
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True) == "3\n"
    assert vidgraph.open(store)["v0001"]["b/mean"].tolist() == [0, 0, 0]
    assert "3 already done" in run("extract", "-o", store)


def test_the_stage_in_the_docs_runs_as_written(corpus, store, tmp_path):
    page = (Path(__file__).parents[2] / "docs/stages.md").read_text()
    code, recipe = (re.search(f"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("python", "toml"))
    assert len(code.splitlines()) <= 20
    (tmp_path / "mine.py").write_text(code)
    (tmp_path / "mine.toml").write_text(recipe)
    torch.save((net := torch.nn.Conv2d(3, 8, 3)).state_dict(), tmp_path / "quality.pt")
    run("extract", "videos/", "-o", store, "--recipe", "mine.toml", cwd=tmp_path)
    pixels = torch.from_numpy(vidgraph.read_frames(corpus / "v0000.mp4", fps=0.5).pixels)
    expected = net(pixels.permute(0, 3, 1, 2) / 255).mean((2, 3)).detach()
    np.testing.assert_allclose(
        vidgraph.open(store)["v0000"]["quality/features"], expected, atol=1e-5
    )
    torch.save(torch.nn.Conv2d(3, 8, 3).state_dict(), tmp_path / "quality.pt")
    assert "quality.weights" in run("extract", "-o", store, cwd=tmp_path, status=2)


def test_frames_of_many_videos_share_batches_and_an_error_fails_one(tmp_path, store, caplog):
    sizes = []

    class Picky(Mean):
        def compute(self, pixels):
            sizes.append(len(pixels))
            if (pixels == 7).any():
                raise RuntimeError("too dark")
            means = super().compute(pixels)
            pixels.zero_()
            return means

    class Twice(vidgraph.DerivedStage):
        needs, axes = ("picky/mean",), {"mean": ("frame",)}

        def compute(self, video):
            (means := video["picky/mean"]).__imul__(2)
            return {"mean": means}

    files = [tmp_path / f"{grey}.png" for grey in range(30)]
    for grey, file in enumerate(files):
        Image.new("RGB", (8, 8), (grey,) * 3).save(file)
    recipe = {"frames": {"count": 1}} | {
        k.__name__.lower(): {"kind": k} for k in (Twice, Picky, Mean)
    }
    outcome = vidgraph.extract(files, store, recipe, verbose=True)
    assert outcome.failures == {"7": "picky: RuntimeError: too dark"} and max(sizes) > 1
    assert 'raise RuntimeError("too dark")' in caplog.text
    for id, video in ((id, vidgraph.open(store)[id]) for id in map(str, range(30))):
        found = [video[f"{name}/mean"].item() for name in recipe if f"{name}/mean" in video]
        assert found == ([7] if id == "7" else [2 * int(id), int(id), int(id)])
    assert video.axes("twice/mean") == video.axes("mean/mean") == ("frame",)


def test_a_window_stage_gets_the_frames_around_each_sample(corpus, store):
    class Change(vidgraph.WindowStage):
        window, fps = 3, 25

        def compute(self, windows):
            assert windows.dtype == torch.uint8
            return {"means": windows.float().mean((2, 3, 4))}

    vidgraph.extract(corpus, store, {"change": {"kind": Change, "frames": {"step": 6}}})
    means = vidgraph.read_frames(corpus / "v0001.mp4", step=1).pixels.mean((1, 2, 3))
    expected = means[[[0, 0, 1], [5, 6, 7], [11, 12, 12]]]
    np.testing.assert_allclose(vidgraph.open(store)["v0001"]["change/means"], expected, 1e-5)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (torch.zeros(4), "must return a dict of arrays by name, not Tensor"),
        ({"x": torch.zeros(3)}, "bad/x has 3 rows for a batch of 4"),
        ({"x": torch.zeros(4) / 0}, "bad/x has a value that is not finite"),
        ({"a b": torch.zeros(4)}, "'a b' cannot name an array"),
        ({"x": [None] * 4}, "booleans, integers, floats or text"),
    ],
)
def test_what_cannot_be_stored_fails_with_its_cause(corpus, store, returned, message):
    class Bad(vidgraph.FrameStage):
        def compute(self, pixels):
            return returned

    recipe = {"frames": {"count": 4}, "bad": {"kind": Bad}}
    assert message in vidgraph.extract(corpus / "v0000.mp4", store, recipe).failures["v0000"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("", "cannot load mine:X (AttributeError"),
        ("def X(:", "cannot load mine:X (SyntaxError"),
        ("class X: pass", "not a subclass of vidgraph.FrameStage"),
        ("class X(FrameStage): pass", "has no method compute"),
        ("class X(DerivedStage):\n needs = 'a/b'\n compute = print", 'write ("a/b",)'),
        ("class X(DerivedStage):\n needs = ('a/b',)\n compute = print", "'a' is unknown"),
        ("class X(DerivedStage):\n needs = ('x/b',)\n compute = print", "need each other"),
        ("class X(DerivedStage):\n compute = print\n def setup(self): 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_class_that_cannot_be_loaded_fails_before_any_work(
    corpus, store, tmp_path, code, message
):
    (tmp_path / "mine.py").write_text(f"from vidgraph import DerivedStage, FrameStage\n{code}")
    options = "--set=x.kind=mine:X", "--only=x"
    output = run("extract", corpus, "-o", store, *options, cwd=tmp_path, status=2)
    assert message in output and "Traceback" not in output and not store.exists()
    if "setup" in code:
        assert "1 / 0" in run(
            "extract", corpus, "-o", store, *options, "-v", cwd=tmp_path, status=2
        )


def test_a_class_that_cannot_be_pickled_runs_here_and_an_endless_deadline_is_none(corpus, store):
    class Locked(Mean):
        lock = threading.Lock()

    assert vidgraph.extract(corpus, store, {"x": {"kind": Locked}}, deadline=np.inf).extracted == 3


def test_one_decode_serves_two_samplings_and_a_redo_of_frames_spares_the_other(corpus, store):
    network = {"model": "resnet18.a1_in1k", "size": 64}
    recipe = {"frames": {"count": 4}, "appearance": network}
    recipe["slow"] = network | {"kind": "appearance", "frames": {"step": 3}}
    vidgraph.extract(corpus / "v0000.mp4", store, recipe)
    video = vidgraph.open(store)["v0000"]
    assert (video["frames/index"].tolist(), video["slow/index"].tolist()) == (
        [1, 4, 7, 10],
        [0, 3, 6, 9],
    )
    assert json.loads(run("info", store, "--json"))["arrays"]["slow/features"]["axes"] == ["sample"]
    before = files_of(store / "slow")
    vidgraph.extract([], store, settings={"frames.step": 1}, redo="frames")
    assert files_of(store / "slow") == before
    video = vidgraph.open(store)["v0000"]
    np.testing.assert_allclose(video["slow/features"], video["appearance/features"][::3], atol=1e-3)
    with pytest.raises(RecipeError, match=r"slow\.frames is .* now"):
        vidgraph.extract([], store, settings={"frames.folder_fps": 5}, redo="frames")
    with pytest.raises(RecipeError, match="so objects cannot have its own frames"):
        vidgraph.extract([], store, settings={"objects.frames.fps": 1}, only="tracks")
