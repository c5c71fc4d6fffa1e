"""Where a video may come from, and what is refused at once."""

import os
import socket
import struct

import fsspec
import numpy as np
import psutil
import pytest
from PIL import Image

import vidgraph
from support.awkward import H264, awkward, draw, encode, read_barcode, run_ffmpeg
from vidgraph.pipeline.errors import VideoError
from vidgraph.pipeline.video.sources import open_video


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
def test_a_url_reads_like_a_path(decoder):
    fsspec.filesystem("memory").pipe("/videos/clip.mp4", awkward("h264_bframes.mp4").read_bytes())
    with open_video("memory://videos/clip.mp4", decoder=decoder) as reader:
        assert [read_barcode(pixels) for _, pixels in reader.frames([7, 99])] == [7, 99]
        assert reader.decoder == decoder


def test_a_folder_of_frames_may_be_a_url():
    for number in range(3):
        with fsspec.open(f"memory://frames/clip/{number}.png", "wb") as file:
            Image.fromarray(draw(number)).save(file, "PNG")
    frames = vidgraph.read_frames("memory://frames/clip", step=1)
    assert [read_barcode(pixels) for pixels in frames.pixels] == [0, 1, 2]


@pytest.mark.parametrize("location", ["absent.mp4", "memory://absent.mp4"])
def test_a_missing_file_is_named(location):
    with pytest.raises(VideoError, match=r"absent.mp4: no such file"):
        open_video(location)


def test_a_named_pipe_is_refused_rather_than_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    with pytest.raises(VideoError, match="not a regular file"):
        open_video(tmp_path / "pipe.mp4")


@pytest.mark.parametrize("suffix", [".mp4", ".m3u8"])
@pytest.mark.parametrize(
    "script",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\nother.ts\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{server}/other.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file_or_host(tmp_path, monkeypatch, script, suffix):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.ts").write_bytes(awkward("h264_offset.ts").read_bytes())
    path = tmp_path / f"list{suffix}"
    with socket.create_server(("127.0.0.1", 0)) as server:
        path.write_text(script.format(server=f"http://127.0.0.1:{server.getsockname()[1]}"))
        with pytest.raises(VideoError, match="a playlist"):
            open_video(path)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_frame_over_the_limit_is_refused(tmp_path):
    run_ffmpeg("-f", "lavfi", "-i", "color=s=16400x16:d=0.1", "-c:v", "ffv1", tmp_path / "wide.mkv")
    with pytest.raises(VideoError, match="16400x16 is over the limit"):
        open_video(tmp_path / "wide.mkv")


def test_an_image_over_the_limit_is_refused_from_its_header(tmp_path):
    path = tmp_path / "huge.bmp"
    Image.new("RGB", (4, 4)).save(path)
    for side in (12_000, 60_000):
        data = path.read_bytes()
        path.write_bytes(data[:18] + struct.pack("<2i", side, side) + data[26:])
        with pytest.raises(VideoError, match="128 megapixels"):
            open_video(path)


def test_a_video_over_a_day_long_is_refused(tmp_path):
    encode(tmp_path / "long.mkv", f"{H264} -vf setpts=N*50000/TB -fps_mode passthrough", 3)
    with pytest.raises(VideoError, match="over the limit of 24 hours"):
        open_video(tmp_path / "long.mkv")


def test_too_many_samples_are_refused():
    with pytest.raises(VideoError, match=r"h264.mkv: .* over the limit of 250,000"):
        vidgraph.read_frames(awkward("h264.mkv"), fps=1e12)


def test_a_colour_matrix_that_cannot_be_undone_is_named(tmp_path):
    tag = ["-c", "copy", "-bsf:v", "h264_metadata=matrix_coefficients=14"]
    run_ffmpeg("-i", awkward("three_frames.mp4"), *tag, tmp_path / "ictcp.mp4")
    with pytest.raises(VideoError, match="ICtCp colour matrix"):
        open_video(tmp_path / "ictcp.mp4")


def test_no_file_stays_open():
    paths = [awkward(name) for name in ("h264_bframes.mp4", "animation.apng", "cut_h264.mkv")]
    readers = []
    for path in paths[:2]:
        with open_video(path, decoder="decord") as reader:
            assert np.any(dict(reader.frames([1]))[1])
            readers.append(reader)
    with pytest.raises(VideoError):
        open_video(paths[2])
    assert not {file.path for file in psutil.Process().open_files()} & set(map(str, paths))
