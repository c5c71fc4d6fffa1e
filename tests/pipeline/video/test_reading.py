"""Every awkward file, under several samplings, against its barcodes and against ffmpeg."""

import numpy as np
import pytest

import vidgraph
from support.awkward import (
    BROKEN,
    FPS,
    GOOD,
    awkward,
    colour_error,
    read_barcode,
    sequential_decode,
)
from vidgraph.pipeline.errors import VideoError
from vidgraph.pipeline.video import forward_pass as decoding
from vidgraph.pipeline.video.sources import open_video

RULES = ({"count": 4}, {"count": 32}, {"fps": 1}, {"fps": 5}, {"step": 7}, {"pattern": "covgt"})


def barcodes(frames):
    return [read_barcode(pixels) for pixels in frames]


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
@pytest.mark.parametrize("name", GOOD)
def test_sampled_frames_carry_their_numbers_and_times(name, decoder):
    case = GOOD[name]
    times = np.array(case.times or np.arange(case.frames) / FPS)
    for rule in RULES if decoder == "pyav" else RULES[:3]:
        frames = vidgraph.read_frames(awkward(name), decoder=decoder, **rule)
        assert barcodes(frames.pixels) == list(frames.index + case.first), rule
        assert frames.pixels.shape[1:] == (*case.size[::-1], 3)
        np.testing.assert_allclose(frames.time, times[frames.index], atol=1e-3)
        assert not case.colour or colour_error(frames.pixels[-1]) < 8
        if "count" in rule:
            middles = (np.arange(rule["count"]) + 0.5) * case.frames / rule["count"]
            assert list(frames.index) == list(middles.astype(int))


@pytest.mark.parametrize("name", GOOD)
def test_a_walk_gives_every_frame_and_jumping_changes_no_pixel(name, monkeypatch):
    monkeypatch.setattr(decoding, "_WORTH_A_SEEK", 0)
    case = GOOD[name]
    some = set(np.random.default_rng(0).integers(case.frames, size=5).tolist())
    with open_video(awkward(name)) as reader:
        jumped = dict(reader.frames(some))
        assert set(jumped) == some
        seen = []
        for picture in reader.walk():
            seen.append((picture.number, read_barcode(picture.thumbnail(60, 36))))
            if picture.number in some:
                assert picture.rgb().flags.c_contiguous
                assert np.array_equal(picture.rgb(), jumped[picture.number])
    assert seen == [(number, number + case.first) for number in range(case.frames)]


@pytest.mark.parametrize(
    "name",
    [
        *("h264_open_gop.mp4", "hevc_8bit.mp4", "xvid_packed.avi", "mpeg2_ps.mpg", "bt709.mp4"),
        *("trimmed_editlist.mp4", "begun_mid_gop.ts", "rotate_90.mp4", "mirrored.mp4", "vfr.mkv"),
    ],
)
def test_pixels_are_ffmpegs(name):
    ours, theirs = vidgraph.read_frames(awkward(name), step=1), sequential_decode(awkward(name))
    assert ours.pixels.shape == theirs.shape
    assert np.abs(ours.pixels.astype(np.int16) - theirs).mean(axis=(1, 2, 3)).max() < 1.5


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_its_name_and_cause(name, decoder):
    with pytest.raises(VideoError, match=f"{name}: .*{BROKEN[name].cause}"):
        vidgraph.read_frames(awkward(name), count=1, decoder=decoder)


@pytest.mark.parametrize("name", ["h264_open_gop.mp4", "h264.avi", "mpeg2_ps.mpg", "h264.mkv"])
@pytest.mark.parametrize(
    ("start", "end", "numbers"),
    [(1.2, 2, range(30, 50)), (None, 0.1, range(3)), (4.01, 99, range(101, 120))],
)
def test_a_segment_keeps_the_numbers_and_times_of_the_file(name, start, end, numbers):
    frames = vidgraph.read_frames(awkward(name), step=1, start=start, end=end)
    assert barcodes(frames.pixels) == list(frames.index) == list(numbers)
    np.testing.assert_allclose(frames.time, frames.index / FPS, atol=1e-3)


@pytest.mark.parametrize(("start", "end"), [(5, 9), (1.01, 1.02), (2, 1), (None, 0)])
def test_an_empty_segment_is_an_error(start, end):
    with pytest.raises(VideoError, match=r"h264.mkv: the segment .* holds no frame"):
        open_video(awkward("h264.mkv"), start, end)


def test_segments_notice_that_the_file_was_replaced(tmp_path):
    path = tmp_path / "clip.mp4"
    for name in ("three_frames.mp4", "h264_bframes.mp4"):
        path.write_bytes(awkward(name).read_bytes())
        with open_video(path, start=0) as reader:
            assert len(reader.numbers) == GOOD[name].frames


@pytest.mark.parametrize("name", ["h264_long_gop.mp4", "long_gop.mkv"])
def test_a_late_frame_costs_only_its_own_gop(name):
    beats = []
    with open_video(awkward(name), beat=lambda: beats.append(1)) as reader:
        assert len(beats) >= 600
        beats.clear()
        assert barcodes(dict(reader.frames([510])).values()) == [510]
    assert 10 <= len(beats) < 30


def test_two_passes_may_interleave():
    with open_video(awkward("h264.mkv")) as reader:
        pairs = zip(reader.frames(range(0, 40, 4)), reader.frames(range(80, 120, 4)), strict=True)
        gaps = {read_barcode(b) - read_barcode(a) for (_, a), (_, b) in pairs}
    assert gaps == {80}


@pytest.mark.parametrize("threads", [1, 2, 4])
@pytest.mark.parametrize("name", ["h264_open_gop.mp4", "h264_long_gop.mp4", "h264_offset.ts"])
def test_sharing_a_video_among_threads_changes_no_pixel(name, threads):
    numbers, found = np.random.default_rng(threads).integers(GOOD[name].frames, size=40), {}
    with open_video(awkward(name), threads=1) as reader:
        expected = dict(reader.frames(numbers))
    with open_video(awkward(name), threads=threads) as reader:
        assert (len(reader._index.divided(np.unique(numbers), threads)) > 1) == (threads > 1)
        reader.deliver(numbers, found.__setitem__)
    np.testing.assert_equal(found, expected)
