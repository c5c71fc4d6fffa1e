"""Files that are damaged in the middle, or whose index misleads."""

import av
import numpy as np
import pytest

import vidgraph
from support.awkward import N, awkward, read_barcode, run_ffmpeg, sequential_decode
from vidgraph.pipeline.errors import VideoError
from vidgraph.pipeline.video.sources import Renumbered, open_video


def without_packets(name, path, ordinals):
    """A copy with these packets zeroed."""
    data = bytearray(awkward(name).read_bytes())
    with av.open(awkward(name)) as container:
        places = [(packet.pos, packet.size) for packet in container.demux(video=0)]
    for position, size in (places[ordinal] for ordinal in ordinals):
        data[position : position + size] = bytes(size)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
@pytest.mark.parametrize("count", [1, 4, 32])
def test_a_lost_frame_is_counted_as_ffmpeg_counts_even_if_never_sampled(tmp_path, count, decoder):
    path = without_packets("h264_bframes.mp4", tmp_path / "damaged.mp4", [3])
    truth = [read_barcode(pixels) for pixels in sequential_decode(path)]
    frames = vidgraph.read_frames(path, count=count, decoder=decoder)
    assert len(truth) == N - 1
    assert [read_barcode(pixels) for pixels in frames.pixels] == [truth[i] for i in frames.index]
    np.testing.assert_allclose(frames.time * 25, [truth[i] for i in frames.index])


def test_the_reader_corrects_itself_once(tmp_path):
    with open_video(without_packets("h264_bframes.mp4", tmp_path / "damaged.mp4", [3])) as reader:
        with pytest.raises(Renumbered):
            list(reader.walk())
        assert [picture.number for picture in reader.walk()] == list(reader.numbers)
        assert len(reader.times) == N - 1


@pytest.mark.parametrize(("lost", "cause"), [(range(60, N), "60 of 120"), (range(N), "none of")])
def test_a_file_that_is_largely_damage_is_refused(tmp_path, lost, cause):
    path = without_packets("faststart.mp4", tmp_path / "half_downloaded.mp4", lost)
    with pytest.raises(VideoError, match=f"half_downloaded.mp4: damaged: {cause}"):
        vidgraph.read_frames(path, count=1)


@pytest.mark.parametrize("name", ["h264_offset.ts", "mpeg2_ps.mpg"])
def test_a_cut_broadcast_stream_is_a_shorter_video(tmp_path, name):
    data = awkward(name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 6 // 10])
    frames = vidgraph.read_frames(tmp_path / name, count=4)
    assert [read_barcode(pixels) for pixels in frames.pixels] == list(frames.index)
    assert 50 < frames.index[-1] < 80


def test_b_frames_without_display_times_are_counted(tmp_path):
    run_ffmpeg("-i", awkward("h264.avi"), "-c", "copy", tmp_path / "remuxed.mov")
    truth = [read_barcode(pixels) for pixels in sequential_decode(tmp_path / "remuxed.mov")]
    frames = vidgraph.read_frames(tmp_path / "remuxed.mov", step=7)
    assert [read_barcode(pixels) for pixels in frames.pixels] == truth[::7]
