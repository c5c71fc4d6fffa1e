"""Real footage as thumbnails, and ways to edit it, for the tests of shots and keyframes."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from vidgraph.extractors.shots.scan import THUMBNAIL, Scanner
from vidgraph.manifests.samples import sample_folder
from vidgraph.pipeline.video.sources import open_video

BIKES_STARTS = [0, 30, 76, 137, 187, 242]
SIZE = (640, 480)


def sample(name):
    return sample_folder(Path(__file__).parents[2] / "build" / "samples") / name


@cache
def footage(name, size=THUMBNAIL):
    with open_video(sample(name)) as reader:
        frames = np.array([picture.thumbnail(*size) for picture in reader.walk()])
    frames.flags.writeable = False
    return frames


def scenes(size=THUMBNAIL):
    """Three unrelated shots of 50 frames."""
    bikes = footage("bikes.mp4", size)
    return footage("bigbuckbunny.mp4", size)[60:110], bikes[137:187], bikes[190:240]


def filmed(windows):
    """Thumbnails of a still street, through windows [left, top, side] in shares of the picture."""
    street = Image.fromarray(footage("bikes.mp4", (256, 192))[160])
    boxes = [np.array([x, y, x + side, y + side]) * (street.size * 2) for x, y, side in windows]
    # A box filter alone would round the windows to whole pixels.
    shots = [street.resize(street.size, Image.Resampling.BILINEAR, tuple(box)) for box in boxes]
    return np.array([shot.reduce(4) for shot in shots])


def faded(frames, start, end, colour=0):
    """The frames with their strength going from `start` to `end`."""
    strength = np.linspace(start, end, len(frames))[:, None, None, None]
    return frames * strength + colour * (1 - strength)


def scan(*parts, fps=25):
    frames = np.concatenate(parts).round().clip(0, 255).astype(np.uint8)
    scanner = Scanner(np.arange(len(frames)) / fps, SIZE)
    for frame in frames:
        scanner.add(frame)
    return scanner.finish()
