import numpy as np
import pytest
from PIL import Image, ImageOps

import vidgraph
from support.awkward import colour_error, draw, read_barcode
from vidgraph.pipeline.errors import VideoError
from vidgraph.pipeline.video.sources import open_video


def only_frame(path):
    frames = vidgraph.read_frames(path, step=1)
    assert (list(frames.index), list(frames.time)) == ([0], [0])
    return frames.pixels[0]


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *(("RGB", suffix) for suffix in ("jpg", "png", "bmp", "webp", "tiff", "ppm", "avif")),
        *(("L", "jpg"), ("CMYK", "jpg"), ("P", "png"), ("RGBA", "png"), ("LA", "png")),
    ],
)
def test_a_still_is_a_video_of_one_frame(tmp_path, mode, suffix):
    image = Image.fromarray(draw(37)).convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(tmp_path / f"still.{suffix}")
    pixels = only_frame(tmp_path / f"still.{suffix}")
    assert read_barcode(pixels) == 37
    assert mode.startswith("L") or colour_error(pixels) < 8


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"photo.{suffix}"
    exif[0x0112] = orientation
    image = Image.fromarray(draw(37))
    image.save(path, exif=exif)
    image.info["exif"] = exif.tobytes()
    expected = np.asarray(ImageOps.exif_transpose(image))
    assert np.abs(only_frame(path).astype(int) - expected).mean() < 4


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, suffix):
    grey = np.arange(256, dtype=np.uint16).reshape(16, 16)
    Image.fromarray(grey * 257).save(tmp_path / f"deep.{suffix}")
    assert np.array_equal(only_frame(tmp_path / f"deep.{suffix}")[..., 1], grey)


def test_what_is_transparent_is_white(tmp_path):
    pixels = np.array([[(255, 0, 0, 0), (0, 0, 255, 255)]], np.uint8)
    Image.fromarray(pixels).save(tmp_path / "logo.png")
    assert only_frame(tmp_path / "logo.png").tolist() == [[[255, 255, 255], [0, 0, 255]]]


def test_an_animated_webp_keeps_its_timing(tmp_path):
    first, *rest = (Image.fromarray(draw(number)) for number in range(3))
    first.save(tmp_path / "a.webp", save_all=True, append_images=rest, duration=[50, 200, 50])
    frames = vidgraph.read_frames(tmp_path / "a.webp", step=1)
    assert [read_barcode(pixels) for pixels in frames.pixels] == [0, 1, 2]
    assert list(frames.time) == [0, 0.05, 0.25]


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_cut_image_is_refused(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(draw(1)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(VideoError, match=f"cut.{suffix}: .*damaged"):
        open_video(path)


@pytest.fixture
def folder(tmp_path):
    for number in range(12):
        size = (160, 90) if number == 5 else (320, 180)
        Image.fromarray(draw(number, *size)).save(tmp_path / f"frame{number + 1}.JPG")
    (tmp_path / "._frame1.JPG").write_bytes(b"resource fork")
    (tmp_path / "notes.txt").write_text("clutter")
    return tmp_path


def test_a_folder_is_one_video_in_the_order_of_its_numbers(folder):
    frames = vidgraph.read_frames(folder, step=1)
    assert [read_barcode(pixels) for pixels in frames.pixels] == list(range(12))
    assert frames.time[-1] == 11 / 25
    with open_video(folder, 1, 2, folder_fps=5) as reader:
        assert [read_barcode(p.thumbnail(60, 36)) for p in reader.walk()] == [5, 6, 7, 8, 9]


def test_a_damaged_frame_of_a_folder_is_named(folder):
    (folder / "frame7.JPG").write_bytes(b"")
    with pytest.raises(VideoError, match=r"frame7.JPG: not an image"):
        vidgraph.read_frames(folder, step=1)


def test_a_folder_without_images_is_refused(tmp_path):
    with pytest.raises(VideoError, match="holds no images"):
        open_video(tmp_path)
