"""32 frames a video: against decord with its default threads, and through an idle stage."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import decord
import ffmpeg
import numpy as np
import torch

from vidgraph import FrameStage, extract, read_frames

from ..report import Row, main

COUNT = 32
ROUNDS = 3
# Repeated without re-encoding, so that each keeps its own encoder's GOP structure.
# Without B-frames nothing can be skipped, and both readers decode the same packets.
LOOPED = {
    "bikes.mp4": "B-frames, short GOPs",
    "bottle-detection.mp4": "B-frames, long GOPs",
    "bigbuckbunny.mp4": "no B-frames",
}


def with_decord(path: Path) -> object:
    reader = decord.VideoReader(str(path))
    return reader.get_batch(((np.arange(COUNT) + 0.5) * len(reader) / COUNT).astype(int)).asnumpy()


def seconds(read: Callable[[Path], object], paths: list[Path]) -> tuple[float, float]:
    """Elapsed time, and processor time over all threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    for path in paths:
        read(path)
    return time.perf_counter() - wall, time.process_time() - cpu


def compare(work: str, paths: list[Path]) -> Row:
    readers = partial(read_frames, count=COUNT), with_decord
    rounds = [[seconds(read, paths) for read in readers] for _ in range(ROUNDS)]
    (wall, cpu), (peer_wall, peer_cpu) = np.min(rounds, axis=0)
    return Row(
        work,
        f"{wall:.2f} s ({cpu:.2f} s of CPU)",
        f"decord {peer_wall:.2f} s ({peer_cpu:.2f} s of CPU)",
        f"{peer_wall / wall:.1f}x ({peer_cpu / cpu:.1f}x in CPU)",
    )


class Idle(FrameStage):
    def compute(self, pixels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"corner": pixels[:, 0, 0]}


def idle_stage(clips: list[Path]) -> Row:
    """Processor time, with that of the decoders' processes. Each clip is taken eight times."""
    recipe = {"frames": {"count": COUNT}, "idle": {"kind": f"{__spec__.name}:Idle"}}
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{copy}-{clip.name}") for copy in range(8) for clip in clips]
        for path, clip in zip(paths, clips * 8, strict=True):
            path.symlink_to(clip.resolve())
        alone = seconds(partial(read_frames, count=COUNT), paths)[1]
        before = sum(os.times()[:4])
        extract(folder, Path(folder, "store"), recipe, device="cpu")
        whole = sum(os.times()[:4]) - before
    ours, theirs = f"{whole:.1f} s of CPU", f"read_frames {alone:.1f} s of CPU"
    return Row("A stage that does nothing, on those clips", ours, theirs, f"{alone / whole:.2f}x")


def run(data: Path) -> Iterator[Row]:
    clips = sorted((data / "videos").glob("*.mp4"))
    yield compare(f"{COUNT} frames from each of {len(clips)} short MP4 clips", clips)
    yield idle_stage(clips)
    with tempfile.TemporaryDirectory() as folder:
        for name, kind in LOOPED.items():
            path = Path(folder, name)
            source = ffmpeg.input(str(data / "videos" / name), stream_loop=-1)
            source.video.output(str(path), c="copy", t=600).run(quiet=True)
            yield compare(f"{COUNT} frames from ten minutes of {name} ({kind})", [path])


if __name__ == "__main__":
    main(run)
