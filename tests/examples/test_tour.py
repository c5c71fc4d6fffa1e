"""The example notebook, cell by cell in IPython, with small models on drawn shapes."""

import json
from pathlib import Path

import torch
from IPython.utils.capture import capture_output

from benchmarks.families import FAMILIES
from examples.world.clips import write_video
from support.footage import sample
from support.notebooks import html_of, ipython
from support.shapes import shape_frames, shapes_detector

NOTEBOOK = Path(__file__).parents[2] / "examples" / "tour.ipynb"


def test_the_notebook_goes_from_a_folder_to_a_search_and_a_batch(tmp_path, monkeypatch):
    for n, picture in enumerate(shape_frames(2)[0]):
        write_video(tmp_path / f"shapes/{n}.mp4", [picture] * 4)
    torch.manual_seed(0)
    clip = FAMILIES["CLIP B/32"](tmp_path / "clip", True).settings["model"]
    small = {"frames.count": 4, "embedding.model": clip, "precision": "float32", "optimize": False}
    small |= shapes_detector() | {"tracks.check": False}
    (tmp_path / "samples").symlink_to(sample("bikes.mp4").parent)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    shell = ipython()
    for cell in json.loads(NOTEBOOK.read_text())["cells"]:
        if cell["cell_type"] == "code":
            with capture_output(display=False):
                shell.run_cell("".join(cell["source"])).raise_error()
        if "parameters" in cell["metadata"].get("tags", ()):
            shell.push({"videos": "shapes", "settings": small})

    found = shell.user_ns
    assert sorted(hit.id for hit in found["hits"]) == found["batch"]["id"] == ["0", "1"]
    assert found["batch"]["objects/features"].shape[:3] == (2, 4, 5) and len(found["tracks"])
    assert html_of(found["hits"]).count("<img") == 2 and html_of(found["video"]).count("<img") == 4
