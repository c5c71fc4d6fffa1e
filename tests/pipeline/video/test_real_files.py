"""Files as phones, cameras and old encoders write them."""

import struct

import av
import imageio_ffmpeg
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vidgraph
from support import awkward as making
from support.awkward import FPS, H264, X265, N, awkward, encode, read_barcode, run_ffmpeg
from vidgraph.pipeline.errors import VideoError
from vidgraph.pipeline.video.clock import tamed


def barcodes(frames):
    return [read_barcode(pixels) for pixels in frames.pixels]


def remuxed(source, path, edit):
    """A copy with the packets that `edit(ordinal, packet)` does not answer False."""
    with av.open(source) as old, av.open(path, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
        for ordinal, packet in enumerate(old.demux(video=0)):
            if packet.size and edit(ordinal, packet) is not False:
                packet.stream = stream
                new.mux(packet)
    return path


def with_box(name, path, box, content):
    """A copy of an MP4 with one more box in the description of its video."""
    data = bytearray(awkward(name).read_bytes())
    moov = data.rindex(b"moov")
    places = [data.index(t, moov) for t in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd")]
    places.append(places[-1] + 16)
    sizes = [struct.unpack_from(">I", data, at - 4)[0] for at in places]
    for at, size in zip(places, sizes, strict=True):
        struct.pack_into(">I", data, at - 4, size + 8 + len(content))
    end = places[-1] - 4 + sizes[-1]
    data[end:end] = struct.pack(">I4s", 8 + len(content), box) + content
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("name", "film", "other", "codec"),
    [
        ("motion_photo.mp4", "bt601.mp4", "r=25:d=0.04", "libx264"),
        ("preview_track.webm", "vp8.webm", "r=25:d=0.04", "libvpx"),
        ("mjpeg_with_cover.mov", "raw.mjpeg", "r=25:d=0.04", "mjpeg"),
        ("chapter_pictures.mkv", "h264.mkv", "r=1:d=5", "libx264"),
        ("opening.mp4", "h264_bframes.mp4", "r=25:d=1", "libx264"),
    ],
)
def test_the_film_is_read_and_not_a_larger_cover_or_preview(tmp_path, name, film, other, codec):
    inputs = "-f", "lavfi", "-i", f"color=red:s=352x240:{other}", "-i", awkward(film)
    run_ffmpeg(*inputs, *f"-map 0 -map 1:v -c copy -c:v:0 {codec}".split(), tmp_path / name)
    frames = vidgraph.read_frames(tmp_path / name, step=9)
    assert barcodes(frames) == list(range(0, making.GOOD[film].frames, 9))


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
def test_crops_are_applied(tmp_path, monkeypatch, decoder):
    name = "three_frames.mp4"
    whole = vidgraph.read_frames(awkward(name), step=1).pixels.astype(int)
    crop = "h264_metadata=crop_left=20:crop_right=40"
    run_ffmpeg("-i", awkward(name), "-c", "copy", "-bsf:v", crop, tmp_path / "left.mp4")
    aperture = struct.pack(">8i", 260, 1, 140, 1, -10, 1, 4, 1)
    with_box(name, tmp_path / "clap.mp4", b"clap", aperture)
    monkeypatch.setattr(making, "FFMPEG", imageio_ffmpeg.get_ffmpeg_exe())  # one that keeps it
    run_ffmpeg("-i", tmp_path / "clap.mp4", "-c", "copy", tmp_path / "crop.mkv")
    for file, top, bottom in ("left.mp4", 0, 180), ("clap.mp4", 24, 164), ("crop.mkv", 24, 164):
        pixels = vidgraph.read_frames(tmp_path / file, step=1, decoder=decoder).pixels
        assert np.abs(pixels - whole[:, top:bottom, 20:280]).mean() < 0.5


@pytest.fixture(scope="module")
def no_b_frames(tmp_path_factory):
    encode(path := tmp_path_factory.mktemp("plain") / "plain.mp4", f"{H264} -bf 0 -g 20")
    return path


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv"])
@pytest.mark.parametrize("reordered", [False, True])
@pytest.mark.parametrize(("wild", "seconds"), [([40, 41], 312), ([77], 0.5), ([0], 7), ([9], 5000)])
def test_a_wild_timestamp_moves_no_frame(tmp_path, no_b_frames, suffix, reordered, wild, seconds):
    def edit(ordinal, packet):
        packet.pts += int(seconds / packet.time_base) * (ordinal in wild)

    if wild == [0] and suffix == "mp4" and not reordered:
        wild = [N - 1]  # the muxer would hide all that precedes the first packet's time
    source = awkward("h264_bframes.mp4") if reordered else no_b_frames
    path = remuxed(source, tmp_path / f"wild.{suffix}", edit)
    for rule, numbers in [
        ({"fps": 1}, range(0, N, FPS)),
        ({"count": 1}, [60]),
        ({"step": 1, "start": 4.6}, range(115, N)),
    ]:
        frames = vidgraph.read_frames(path, **rule)
        assert barcodes(frames) == list(frames.index) == list(numbers)
        np.testing.assert_allclose(frames.time, frames.index / FPS, atol=1e-3)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.dictionaries(st.integers(1, 98), st.floats(5, 1e6), max_size=8), st.sampled_from([-1, 1]))
def test_taming_restores_a_steady_clock(wild, sign):
    times = np.arange(100) / 30
    times[list(wild)] += sign * np.array(list(wild.values()))
    np.testing.assert_allclose(tamed(times), np.arange(100) / 30, atol=1e-9)


@pytest.mark.parametrize(
    ("source", "suffix"),
    [
        (None, "avi"),
        (None, "mp4"),
        ("h264_bframes.mp4", "mkv"),
        ("hevc_8bit.mp4", "ts"),
        ("mpeg4_bframes.avi", "mkv"),
    ],
)
def test_lost_keyframes_leave_the_same_numbers_however_sampled(
    tmp_path, no_b_frames, source, suffix
):
    keys = []

    def edit(ordinal, packet):
        keys.extend([ordinal] * packet.is_keyframe)
        return ordinal not in (*keys[:1], *keys[2:3], 50, 51, 52)

    source = awkward(source) if source else no_b_frames
    if suffix == "avi":
        encode(source := tmp_path / "whole.avi", f"{H264} -bf 0 -g 20")
    path = remuxed(source, tmp_path / f"lost.{suffix}", edit)
    every = vidgraph.read_frames(path, step=1)
    for rule in {"count": 1}, {"count": 8}, {"step": 50}, {"step": 3, "start": 3.5}:
        frames = vidgraph.read_frames(path, **rule)
        if count := rule.get("count"):
            assert frames.index[0] == len(every.index) // (2 * count)
        assert np.array_equal(frames.time, every.time[frames.index])
        assert np.array_equal(frames.pixels, every.pixels[frames.index])


def test_the_placeholder_before_packed_b_frames_takes_no_time(tmp_path):
    """As in HMDB51, whose second packet is a single byte."""
    with av.open(awkward("xvid_packed.avi")) as old, av.open(tmp_path / "a.avi", "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
        first, *rest = (packet for packet in old.demux(video=0) if packet.size)
        for ordinal, packet in enumerate([first, av.Packet(b"\x7f"), *rest]):
            packet.pts = packet.dts = ordinal
            packet.stream, packet.time_base = stream, old.streams.video[0].time_base
            new.mux(packet)
    frames = vidgraph.read_frames(tmp_path / "a.avi", step=1)
    assert barcodes(frames) == list(range(N))
    np.testing.assert_allclose(frames.time, np.arange(N) / FPS, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "muxer", "cut"),
    [("ipcam.mjpg", "mpjpeg", 0), ("ipcam.mjpg", "mpjpeg", 7), ("video.cgi", "mjpeg", 0)],
)
def test_a_cameras_stream_of_jpegs_is_read_to_its_end(tmp_path, name, muxer, cut):
    data = run_ffmpeg("-i", awkward("raw.mjpeg"), "-c", "copy", "-f", muxer, "-")
    (tmp_path / name).write_bytes(data[: len(data) - cut])
    assert barcodes(vidgraph.read_frames(tmp_path / name, step=1)) == list(range(40))


@pytest.mark.parametrize(("profile", "compatibility"), [(5, 0), (10, 0), (8, 2), (8, 4)])
def test_dolby_vision_needs_a_compatible_base_layer(tmp_path, profile, compatibility):
    record = struct.pack(">BBHB19x", 1, 0, profile << 9 | 1 << 3 | 0b101, compatibility << 4)
    path = with_box("hevc_10bit.mp4", tmp_path / "dolby.mp4", b"dvcC", record)
    if compatibility:
        assert barcodes(vidgraph.read_frames(path, count=1)) == [60]
    else:
        with pytest.raises(VideoError, match=r"dolby\.mp4: Dolby Vision with no compatible base"):
            vidgraph.read_frames(path)


def test_dolby_vision_is_known_without_its_record(tmp_path):
    options = f"{X265} -pix_fmt yuv420p10le -vf scale=out_range=pc -color_range pc"
    encode(path := tmp_path / "dolby.hevc", options, 1)
    assert barcodes(vidgraph.read_frames(path, step=1)) == [0]
    path.write_bytes(path.read_bytes() + b"\0\0\0\1\x7c\x01\x19\x04\x09" + b"\x55" * 20 + b"\x80")
    with pytest.raises(VideoError, match="Dolby Vision"):
        vidgraph.read_frames(path)
