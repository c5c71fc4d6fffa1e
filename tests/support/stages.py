"""Drives one stage over frames in memory, as the worker would."""

import numpy as np
import torch

from vidgraph.extractors.runtime.device import Device
from vidgraph.manifests.entry import Entry
from vidgraph.pipeline.stage import Batch, Runtime, Timeline, Video


def ready(kind, settings, precision="float32", device="cpu"):
    """A stage that is set up. Keys of `settings` may start with the stage's name."""
    own = {key.rpartition(".")[2]: value for key, value in settings.items()}
    stage = kind("stage", kind.Settings(**own), precision)
    stage.files()
    runtime = Runtime(stage.vocabulary())
    runtime.device = Device.choose(device, precision)
    stage.setup(runtime)
    return stage


def video_of(pixels, sampled=None, boxes=None, fps=25, first=0):
    numbers = first + np.arange(len(pixels))
    video = Video(Entry("clip", "clip.mp4", boxes=boxes))
    sampled = numbers if sampled is None else np.array(sampled)
    video.timeline = Timeline(pixels.shape[2:0:-1], numbers, numbers / fps, sampled, "pyav")
    return video


def run(stage, pixels, batch=4, device="cpu", **how):
    """The stage's arrays for a video of (n, H, W, 3) pixels."""
    video = video_of(pixels, **how)
    wanted = stage.wanted(video)
    with torch.inference_mode():
        for numbers in np.split(wanted, range(batch, len(wanted), batch)):
            frames = torch.from_numpy(pixels[numbers - video.timeline.numbers[0]]).to(device)
            stage.consume(Batch(frames, [video] * len(numbers), numbers.tolist()))
    return stage.finish(video)
