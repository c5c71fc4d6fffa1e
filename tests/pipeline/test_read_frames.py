import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vidgraph
from examples.world.clips import write_video
from vidgraph.pipeline.errors import VideoError


def write_ramp(path, first=0):
    """Frame n is grey 10 n."""
    write_video(path, (np.full((48, 64, 3), first + 10 * n, np.uint8) for n in range(20)), fps=10)


def shown(frames):
    numbers = (frames.pixels.mean((1, 2, 3)) / 10).round().tolist()
    assert numbers == frames.index.tolist()
    return numbers


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    (folder / "stills").mkdir()
    for n in range(20):
        Image.new("L", (8, 8), 10 * n).save(folder / f"stills/{n}.png")
    for name in "a.mp4", "b.mp4":
        write_ramp(folder / name)
    (folder / "m.csv").write_text("id,path,start,end\na,a.mp4,1,2\nb,b.mp4,,\nc,stills,2,3\n")
    settings = {"frames.count": 2, "frames.folder_fps": 5}
    vidgraph.extract(folder / "m.csv", folder / "store", settings=settings, only=["frames"])
    return vidgraph.open(folder / "store")


def test_a_stored_video_gives_frames_by_number_or_by_rule_within_its_segment(store):
    frames = vidgraph.read_frames(store["a"], index=[19, 10, 19])
    assert shown(frames) == [19, 10, 19]
    assert frames.time == pytest.approx([1.9, 1, 1.9])
    assert shown(vidgraph.read_frames(store["a"])) == [12, 17]
    assert shown(vidgraph.read_frames(store["a"], start=1.5)) == [17]
    assert shown(vidgraph.read_frames(store["a"], step=2, start=0, end=1.4)) == [10, 12]
    assert shown(vidgraph.read_frames(store["a"], index=[])) == []
    assert shown(vidgraph.read_frames(store["c"], step=2)) == [10, 12, 14]
    assert shown(vidgraph.read_frames(store["a"].source.path, index=np.int32(3))) == [3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"index": [12, 1]}, "a.mp4: there is no frame 1 among 10 to 19"),
        ({"index": [-1]}, "no frame -1"),
        ({"index": [1.5]}, "frame numbers, not float64"),
        ({"index": [12], "fps": 1}, "only one of fps and index"),
        ({"start": 5}, "from 1 s to 1.9 s"),
        ({"folder_fps": 1}, "its store's folder_fps"),
    ],
)
def test_what_cannot_be_meant_is_refused(store, options, message):
    with pytest.raises(ValueError, match=message):
        vidgraph.read_frames(store["a"], **options)


def test_a_source_may_be_touched_but_not_changed(store):
    os.utime(path := Path(store["b"].source.path), (0, 0))
    assert shown(vidgraph.read_frames(store["b"])) == [5, 15]
    write_ramp(path, first=30)
    with pytest.raises(VideoError, match=r"b\.mp4: it has changed"):
        vidgraph.read_frames(store["b"])
    path.unlink()
    with pytest.raises(VideoError, match=r"b\.mp4: no such file"):
        vidgraph.read_frames(store["b"])
