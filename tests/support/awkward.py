"""Small videos, awkward but ordinary, whose frames carry their own number.

An upright frame is a 10x6 grid. Its rows are an orientation mark, the number's bits, the same bits
inverted, colour patches, a moving texture and black.
"""

import hashlib
import shutil
import struct
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import ffmpeg
import imageio_ffmpeg
import numpy as np
from filelock import FileLock

FFMPEG = shutil.which("ffmpeg") or imageio_ffmpeg.get_ffmpeg_exe()
COLS, ROWS, FPS, N = 10, 6, 25, 120
SIZE = (320, 180)
PATCHES = np.array([(200, 40, 40), (40, 200, 40), (40, 40, 200), (32, 32, 32), (224, 224, 224)])


def draw(number, width=SIZE[0], height=SIZE[1]):
    grid = np.zeros((ROWS, COLS, 3), np.uint8)
    bits = (number >> np.arange(COLS)) & 1
    grid[0, 0], grid[1], grid[2] = 255, 255 * bits[:, None], 255 * (1 - bits[:, None])
    grid[3] = PATCHES.repeat(2, axis=0)
    rows = np.arange(height) * ROWS // height
    image = grid[:, np.arange(width) * COLS // width][rows]
    image[rows == 4] = (128 + 90 * np.sin((np.arange(width) + 2 * number) / 7))[:, None]
    return image


def _cells(rgb):
    inner = np.linspace(0.3, 0.7, 5)
    ys = ((np.arange(ROWS)[:, None] + inner) * rgb.shape[0] / ROWS).astype(int).ravel()
    xs = ((np.arange(COLS)[:, None] + inner) * rgb.shape[1] / COLS).astype(int).ravel()
    return rgb[ys][:, xs].reshape(ROWS, 5, COLS, 5, 3).mean(axis=(1, 3))


def read_barcode(rgb):
    """The number in a frame of any size; None if it is garbled or not upright."""
    grey = _cells(rgb).mean(axis=2)
    upright = grey[0, 0] > 160 and max(grey[0, 1:].max(), grey[-1].max()) < 96
    if not upright or np.abs(grey[1] - grey[2]).min() < 128:
        return None
    return int((grey[1] > grey[2]) @ (1 << np.arange(COLS)))


def colour_error(rgb):
    """The worst patch's error, of 255. Above 8 means a wrong matrix or range."""
    return float(np.abs(_cells(rgb)[3] - PATCHES.repeat(2, axis=0)).max())


def run_ffmpeg(*args, data=b""):
    command = [FFMPEG, "-v", "error", "-y", *map(str, args)]
    return subprocess.run(
        command, input=data, check=True, timeout=300, stdout=subprocess.PIPE
    ).stdout


def sequential_decode(path, size=SIZE):
    """(n, H, W, 3): every frame as the ffmpeg program shows it."""
    output = ffmpeg.input(f"file:{path}", threads=1).output(
        "-", format="rawvideo", pix_fmt="rgb24", s="{}x{}".format(*size), fps_mode="passthrough"
    )
    raw, _ = output.run(cmd=FFMPEG, quiet=True)
    return np.frombuffer(raw, np.uint8).reshape(-1, size[1], size[0], 3)


@dataclass(frozen=True)
class Case:
    make: Callable[[Path], object]
    frames: int = N
    first: int = 0  # the number drawn in frame 0
    size: tuple[int, int] = SIZE
    times: tuple[float, ...] | None = None  # if not steady at FPS
    colour: bool = True
    cause: str = ""  # for a file that must be refused


def encode(path, options, frames=N, size=SIZE, first=0, store=lambda image: image):
    pixels = np.stack([store(draw(first + i, *size)) for i in range(frames)])
    source = f"-f rawvideo -pix_fmt rgb24 -r {FPS} -s {pixels.shape[2]}x{pixels.shape[1]} -i -"
    run_ffmpeg(*source.split(), *options.split(), "-threads", 1, path, data=pixels.tobytes())


def _encoded(options, frames=N, size=SIZE, **facts):
    return Case(lambda path: encode(path, options, frames, size), frames, size=size, **facts)


def _copied(options="", source="h264_bframes.mp4", before="", **facts):
    def make(path):
        run_ffmpeg(*before.split(), "-i", awkward(source), "-c", "copy", *options.split(), path)

    return Case(make, **facts)


def _edited(edit, source="h264_bframes.mp4", **facts):
    return Case(lambda path: path.write_bytes(edit(awkward(source).read_bytes())), **facts)


def _cut(source):
    return _edited(lambda data: data[: len(data) * 6 // 10], source, cause="truncated")


def _patch(data, box, offset, *values):
    data = bytearray(data)
    struct.pack_into(f">{len(values)}i", data, data.rindex(box) + offset, *values)
    return data


def _turned(store, a, b, c, d):
    def make(path):  # by the track's matrix, as the flag for it differs between versions of ffmpeg
        encode(path, H264, store=store)
        matrix = [value << 16 for value in (a, b, 0, c, d)]
        path.write_bytes(_patch(path.read_bytes(), b"tkhd", 44, *matrix))

    return Case(make)


def _joined(offset, size):
    def make(path):
        encode(path, f"{H264} -output_ts_offset 10", 60)
        head = path.read_bytes()
        encode(path, f"{H264} -output_ts_offset {offset}", 60, size, first=60)
        path.write_bytes(head + path.read_bytes())

    return Case(make)


def _cover_first(path):
    data = awkward("cover_art.mp4").read_bytes()
    trak, udta = (data.index(box, data.rindex(b"moov")) - 4 for box in (b"trak", b"udta"))
    path.write_bytes(data[:trak] + data[udta:] + data[trak:udta])


X264 = "-c:v libx264 -preset veryfast -bf 3 -b_strategy 0 -sc_threshold 0 -g 30"
H264 = f"{X264} -pix_fmt yuv420p"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=30:min-keyint=30"
VP9 = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -g 30 -pix_fmt yuv420p"
_BT709 = "-vf scale=out_color_matrix=bt709 -colorspace bt709"
_COVER = "-f lavfi -i color=red:s=400x400:d=0.04"
_ATTACH = "-c:v:0 mjpeg -disposition:v:0 attached_pic"
_SLOW = r"-vf setpts=if(lt(N\,60)\,N\,60+(N-60)*5) -fps_mode passthrough"
_SLOW_TIMES = tuple((i if i < 60 else 60 + (i - 60) * 5) / FPS for i in range(N))
_NAMES = ("vidéo 日本語 🎬.mp4", "with space.mp4", "take:1.mp4", "-dash.mp4", "a::b %d[1].png")

GOOD = {
    "h264_bframes.mp4": _encoded(f"-f lavfi -i sine=d=4.8 {H264}"),
    "h264_long_gop.mp4": _encoded(f"{H264} -g 250", 600),
    "h264_open_gop.mp4": _encoded(f"{H264} -x264-params open-gop=1"),
    "intra_refresh.mp4": _encoded(f"{H264} -x264-params intra-refresh=1:ref=1:b-pyramid=none"),
    "hevc_8bit.mp4": _encoded(f"{X265} -pix_fmt yuv420p"),
    "hevc_10bit.mp4": _encoded(f"{X265} -pix_fmt yuv420p10le"),
    "vp8.webm": _encoded("-c:v libvpx -cpu-used 8 -b:v 400k -g 30 -pix_fmt yuv420p"),
    "vp9.webm": _encoded(VP9),
    "av1.mp4": _encoded("-c:v libaom-av1 -usage realtime -cpu-used 8 -g 30 -pix_fmt yuv420p"),
    "mpeg4_bframes.avi": _encoded("-c:v mpeg4 -q:v 3 -bf 2 -g 30"),
    "mpeg4_simple.avi": _encoded("-c:v mpeg4 -q:v 3 -g 30"),
    # One GOP: ffmpeg's libxvid wrapper garbles GOP boundaries, and drops its last two frames.
    "xvid_packed.avi": Case(lambda path: encode(path, "-c:v libxvid -q:v 3 -bf 2 -g 300", N + 2)),
    "mpeg2_ps.mpg": _encoded("-c:v mpeg2video -q:v 3 -bf 2 -g 15 -f vob"),
    "mpeg2.ts": _encoded("-c:v mpeg2video -q:v 3 -bf 2 -g 15"),
    "animation.gif": _encoded("-vf split[a][b];[a]palettegen[p];[b][p]paletteuse", 40),
    "animation.apng": _encoded("", 12),
    "wmv2.wmv": _encoded("-c:v wmv2 -q:v 3"),
    "theora.ogv": _encoded("-c:v libtheora -q:v 8", 40),
    # H.263's pixels are always 12:11.
    "h263.3gp": Case(lambda path: encode(path, "-q:v 5 -mbd rd", size=(176, 144)), size=(192, 144)),
    "raw.mjpeg": _encoded("-q:v 3", 40),
    "prores.mov": _encoded("-c:v prores", 12),
    "raw.h264": _copied("-an"),
    "h264.avi": _copied("-an -bsf:v h264_mp4toannexb"),
    "h264_offset.ts": _copied("-output_ts_offset 600"),
    "h264.flv": _copied(),
    "latin1_title.avi": _copied("-metadata title=caf\udce9", "mpeg4_simple.avi"),
    "h264.mkv": _copied(),
    "no_count_no_cues.mkv": _copied("-live 1"),
    "fragmented.mp4": _copied("-movflags frag_keyframe+empty_moov"),
    "faststart.mp4": _copied("-movflags +faststart"),
    "long_gop.mkv": _copied(source="h264_long_gop.mp4", frames=600),
    "long_audio.mkv": _copied("-map 1:v -map 0 -c:a aac", before="-f lavfi -i sine=d=9"),
    "trimmed_editlist.mp4": _copied(before="-ss 0.8", frames=100, first=20),
    "trimmed_long.mp4": _copied("", "h264_long_gop.mp4", "-ss 5.24", frames=469, first=131),
    "trimmed_open_gop.mkv": _copied("", "h264_open_gop.mp4", "-ss 1.5", frames=90, first=30),
    "trimmed_tail.mp4": _edited(
        lambda data: _patch(data, b"elst", 12, 12_000), "h264_long_gop.mp4", frames=300
    ),
    "begun_mid_gop.ts": _edited(
        lambda data: data[188 * 60 :], "h264_offset.ts", frames=90, first=30
    ),
    "vfr.mp4": _encoded(f"{H264} {_SLOW} -bf 0", times=_SLOW_TIMES),
    "vfr.mkv": _encoded(f"{H264} {_SLOW}", times=_SLOW_TIMES),
    "rotate_90.mp4": _turned(np.rot90, 0, 1, -1, 0),
    "rotate_180.mp4": _turned(lambda image: np.rot90(image, 2), -1, 0, 0, -1),
    "rotate_270.mp4": _turned(lambda image: np.rot90(image, 3), 0, -1, 1, 0),
    "mirrored.mp4": _turned(np.fliplr, -1, 0, 0, 1),
    "flipped.mp4": _turned(np.flipud, 1, 0, 0, -1),
    "transposed.mp4": _turned(lambda image: image.swapaxes(0, 1), 0, 1, 1, 0),
    "anamorphic.mp4": Case(lambda path: encode(path, f"{H264} -vf setsar=4/3", size=(240, 180))),
    "width_426.mp4": _encoded(H264, size=(426, 240)),
    "width_338.mp4": _encoded(H264, size=(338, 190)),
    "odd_321x181.webm": _encoded(VP9, size=(321, 181)),
    "bt601.mp4": _encoded(f"{H264} -colorspace smpte170m", 40),
    "bt709.mp4": _encoded(f"{H264} {_BT709}", 40),
    "full_range.mp4": _encoded(f"{X264} -pix_fmt yuvj420p", 40),
    "full_range_vp9.webm": _encoded(f"{VP9} -vf scale=out_range=pc -color_range pc", 40),
    "grey.mp4": _encoded(f"{X264} -pix_fmt gray", 40, colour=False),
    "interlaced.mp4": _encoded(f"{H264} -vf setfield=tff -flags +ildct+ilme"),
    "one_frame.mp4": _encoded(H264, 1),
    "three_frames.mp4": _encoded(H264, 3),
    "resolution_change.ts": _joined(12.4, (480, 270)),
    "resolution_change.mkv": _copied(source="resolution_change.ts"),
    "clock_restarts.ts": _joined(10, SIZE),
    "clock_leaps.ts": _joined(5000, SIZE),
    "cover_track_first.mkv": _copied("-map 0 -map 1 -c:v:0 mjpeg", before=_COVER),
    "cover_art.mp4": _copied(f"-map 0 -map 1 {_ATTACH}", before=_COVER),
    "cover_art_first.mp4": Case(_cover_first),
    **dict.fromkeys(_NAMES, _edited(bytes, "three_frames.mp4", frames=3)),
}

BROKEN = {
    "empty.mp4": _edited(lambda _: b"", cause="empty"),
    "html.mp4": _edited(lambda _: b"<!DOCTYPE html><h1>403 Forbidden</h1>\n", cause="HTML"),
    "text.txt": _edited(lambda _: b"Some notes on the corpus.\n" * 200, cause="not a video"),
    "audio_only.mp4": _copied("-vn", cause="no video stream"),
    "audio_with_cover.mp4": _copied(f"-map 0 -map 1:a {_ATTACH}", before=_COVER, cause="no video"),
    **{
        f"cut_{name}": _cut(name)
        for name in (
            *("faststart.mp4", "h264_bframes.mp4", "fragmented.mp4", "h264.mkv", "vp9.webm"),
            *("mpeg4_simple.avi", "h264.flv", "wmv2.wmv", "theora.ogv", "animation.gif"),
        )
    },
}


@cache
def awkward(name):
    """The path of a file of `GOOD` or `BROKEN`, made on first use."""
    maker = hashlib.sha256(FFMPEG.encode() + Path(__file__).read_bytes()).hexdigest()[:12]
    folder = Path(__file__).parents[2] / "build" / "awkward" / maker
    (folder / "unfinished").mkdir(parents=True, exist_ok=True)
    path, draft = folder / name, folder / "unfinished" / name
    with FileLock(f"{draft}.lock"):
        if not path.exists():
            (GOOD | BROKEN)[name].make(draft)
            draft.rename(path)
    return path
