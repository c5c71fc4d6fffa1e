import decord
import numpy as np
import pytest

import vidgraph
from support.awkward import awkward, read_barcode
from vidgraph.pipeline.video.pyav_reader import PyAVReader
from vidgraph.pipeline.video.sources import Renumbered, open_video


@pytest.mark.parametrize("name", ["h264_bframes.mp4", "width_426.mp4", "vfr.mp4"])
def test_a_plain_file_gives_decords_own_pixels(name):
    expected = decord.VideoReader(str(awkward(name))).get_batch([3, 50, 119]).asnumpy()
    with open_video(awkward(name), decoder="decord") as reader:
        assert np.array_equal(list(dict(reader.frames([3, 50, 119])).values()), expected)
        walked = [picture.rgb() for picture in reader.walk() if picture.number in (3, 50, 119)]
        assert np.array_equal(walked, expected)
        assert reader.decoder == "decord"


@pytest.mark.parametrize(
    "name",
    ["trimmed_tail.mp4", "trimmed_editlist.mp4", "h264_open_gop.mp4", "h264.avi", "av1.mp4"],
)
def test_a_file_that_decord_misreads_never_reaches_it(name):
    with open_video(awkward(name), decoder="decord") as reader:
        assert reader.decoder == "pyav"


def test_pyav_decodes_none_of_the_frames_that_decord_gives(monkeypatch):
    monkeypatch.delattr(PyAVReader, "_decode")
    frames = vidgraph.read_frames(awkward("h264_bframes.mp4"), count=3, decoder="decord")
    assert [read_barcode(pixels) for pixels in frames.pixels] == frames.index.tolist()


def test_a_failure_of_decord_hands_the_video_to_pyav(monkeypatch):
    monkeypatch.setattr(decord.VideoReader, "__getitem__", lambda self, n: [][n])
    with open_video(awkward("h264_bframes.mp4"), decoder="decord") as reader:
        with pytest.raises(Renumbered):
            next(reader.frames([10]))
        assert [read_barcode(pixels) for _, pixels in reader.frames([10])] == [10]
        assert reader.decoder == "pyav"
