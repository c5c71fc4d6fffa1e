import base64
import io
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import vidgraph
from examples.world.clips import write_video
from vidgraph.jobs.view import view


def write_ramp(path, frames=20):
    """Frame n is grey 10 n."""
    write_video(path, (np.full((48, 64, 3), 10 * n, np.uint8) for n in range(frames)), fps=10)


@pytest.fixture
def source(tmp_path):
    write_ramp(path := tmp_path / "clips/a.mp4")
    (manifest := tmp_path / "m.csv").write_text("path,start,end\nclips/a.mp4,1,2\n")
    vidgraph.extract(manifest, tmp_path / "store", settings={"frames.count": 2}, only=["frames"])
    return path


def videos_of(tmp_path):
    data = re.search(r'type="application/json">(.*?)<', (tmp_path / "page.html").read_text())
    return json.loads(data[1])["videos"]


def greys(video):
    """The number that each picture shows; None where there is no picture."""
    urls = [frame["picture"] for frame in video["frames"]]
    files = [url and io.BytesIO(base64.b64decode(url.partition(",")[2])) for url in urls]
    return [file and round(np.mean(Image.open(file)) / 10) for file in files]


def pictured(tmp_path, **options):
    assert view(tmp_path / "store", tmp_path / "page.html", **options) == ["a"]
    return greys(videos_of(tmp_path)[0])


def test_the_page_shows_the_very_frames_of_a_segment(tmp_path, source):
    assert pictured(tmp_path) == [12, 17]


@pytest.mark.parametrize("move", [shutil.copy2, shutil.copy], ids=["with its time", "without"])
def test_a_source_that_moved_is_found_under_videos(tmp_path, source, move):
    (tmp_path / "new/deeper").mkdir(parents=True)
    move(source, tmp_path / "new/deeper")
    shutil.rmtree(source.parent)
    assert pictured(tmp_path) == [None, None]
    assert str(source) in videos_of(tmp_path)[0]["trouble"]
    assert pictured(tmp_path, videos=tmp_path / "new") == [12, 17]


def test_sources_of_one_name_and_a_folder_of_frames_are_found_after_a_move(tmp_path):
    write_ramp(tmp_path / "old/cats/01.mp4", frames=8)
    write_ramp(tmp_path / "old/dogs/01.mp4", frames=16)
    (tmp_path / "old/stills").mkdir()
    for n in range(12):
        Image.new("L", (64, 48), 10 * n).save(tmp_path / f"old/stills/frame_{n:03}.png")
    (manifest := tmp_path / "m.csv").write_text(
        "id,path\nc,old/cats/01.mp4\nd,old/dogs/01.mp4\ns,old/stills\n"
    )
    vidgraph.extract(manifest, tmp_path / "first", settings={"frames.count": 2}, only=["frames"])
    (tmp_path / "old").rename(tmp_path / "new")
    (tmp_path / "first").rename(tmp_path / "store")
    view(tmp_path / "store", tmp_path / "page.html", videos=tmp_path / "new")
    assert [greys(video) for video in videos_of(tmp_path)] == [[2, 6], [4, 12], [3, 9]]


def test_a_source_that_changed_is_not_shown(tmp_path, source):
    write_ramp(source, frames=19)
    assert pictured(tmp_path) == pictured(tmp_path, videos=source.parent) == [None, None]
    source.write_text("no longer a video")
    assert pictured(tmp_path, videos=source.parent) == [None, None]
