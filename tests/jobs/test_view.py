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


def pictured(tmp_path, **options):
    """The number that each picture of the page shows; None where there is no picture."""
    assert view(tmp_path / "store", tmp_path / "page.html", **options) == ["a"]
    data = re.search(r'type="application/json">(.*?)<', (tmp_path / "page.html").read_text())
    frames = json.loads(data[1])["videos"][0]["frames"]
    urls = [frame["picture"] for frame in frames]
    files = [url and io.BytesIO(base64.b64decode(url.partition(",")[2])) for url in urls]
    return [file and round(np.mean(Image.open(file)) / 10) for file in files]


def test_the_page_shows_the_very_frames_of_a_segment(tmp_path, source):
    assert pictured(tmp_path) == [12, 17]


def test_a_source_that_moved_is_found_under_videos(tmp_path, source):
    (tmp_path / "new/deeper").mkdir(parents=True)
    shutil.copy(source, tmp_path / "new/deeper")
    source.unlink()
    assert pictured(tmp_path) == [None, None]
    assert pictured(tmp_path, videos=tmp_path / "new") == [12, 17]


def test_a_source_that_changed_is_not_shown(tmp_path, source):
    write_ramp(source, frames=19)
    assert pictured(tmp_path) == pictured(tmp_path, videos=source.parent) == [None, None]
    source.write_text("no longer a video")
    assert pictured(tmp_path, videos=source.parent) == [None, None]
