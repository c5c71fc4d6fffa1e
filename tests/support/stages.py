"""Drives one stage over frames in memory, through the worker's own batching."""

import numpy as np

from vidgraph.manifests.entry import Entry
from vidgraph.pipeline.execution.batching import Batcher
from vidgraph.pipeline.execution.decoder_process import Frame, Opened
from vidgraph.pipeline.execution.work import Work
from vidgraph.pipeline.planning.plan import Task
from vidgraph.pipeline.runtime import Runtime
from vidgraph.pipeline.video.timeline import Timeline


class Unconfigured(Runtime):
    """It leaves the process's settings alone, so it need not be closed."""

    def device(self, precision):
        from vidgraph.extractors.runtime.device import Device

        return Device.choose(self._device, precision, self._optimize)


def ready(kind, settings, precision="float32", device="cpu", optimize=True):
    """A stage that is set up. Keys of `settings` may start with the stage's name."""
    own = {key.rpartition(".")[2]: value for key, value in settings.items()}
    stage = kind("stage", kind.Settings(**own), precision)
    stage.files()
    stage.runtime = Unconfigured(stage.vocabulary(), device, optimize)
    stage.setup()
    return stage


def timeline_of(pixels, fps=25, first=0):
    numbers = first + np.arange(len(pixels))
    return Timeline(pixels.shape[2:0:-1], numbers, numbers / fps, "pyav")


def begin(stage, pixels, sampled=None, boxes=None, **clock):
    """The work on a video of (n, H, W, 3) pixels, and the frames that its decoder would send."""
    work = Work(Task(Entry("clip", "clip.mp4", boxes=boxes), (stage.name,)), {stage.name: stage})
    timeline = timeline_of(pixels, **clock)
    work.video.notes[stage.sampling] = timeline.numbers if sampled is None else np.array(sampled)
    wanted = work.answer(Opened(timeline, (1, 0))).wanted.tolist()
    return work, [Frame(n, pixels[n - timeline.numbers[0]], work.groups[n]) for n in wanted]


def batcher_of(stage, size):
    batcher = Batcher({stage.name: stage}, stage.runtime.device(stage.precision), 1)
    batcher.size = size
    return batcher


def results(stage, work, batcher):
    batcher.drain(work)
    assert not work.failures, work.tracebacks
    return stage.finish(work.video, work.results(stage))


def run(stage, pixels, batch=4, **how):
    """The stage's arrays for a video."""
    (work, frames), batcher = begin(stage, pixels, **how), batcher_of(stage, batch)
    for frame in frames:
        batcher.add(work, frame)
    return results(stage, work, batcher)
