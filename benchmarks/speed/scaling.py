"""How the driver, Ray workers and long videos scale."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import ffmpeg
import numpy as np
import psutil
from numpy.typing import NDArray

import vidgraph
from vidgraph.jobs.runners.ray_session import ray_session

from ..report import Row, main
from .stock import in_fresh_process

VIDGRAPH = str(Path(sys.executable).with_name("vidgraph"))


def measure(command: Sequence[object]) -> tuple[float, float]:
    """Seconds, and the peak of the resident bytes of the command's processes added together."""
    began, peak = time.perf_counter(), 0
    job = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while job.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [job, *job.children(True)]))
        time.sleep(0.1)
    if job.returncode:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - began, peak


def copies(video: Path, count: int, folder: Path) -> Path:
    manifest = folder / f"{video.stem}-{count}.csv"
    manifest.write_text("id,path\n" + "".join(f"{i},{video}\n" for i in range(count)))
    return manifest


def start_up(data: Path, folder: Path) -> Iterator[Row]:
    store, video = folder / "default.zarr", data / "videos" / "two_people_1080p.mp4"
    extract = [VIDGRAPH, "extract", copies(video, 3, folder), "-o", store]
    _, peak = measure(extract)
    yield Row("Default recipe on 1080p, all processes", f"{peak / 1e9:.2f} GB", "", "target 3 GB")
    opening = [sys.executable, "-c", "import sys, vidgraph; vidgraph.open(sys.argv[1]).ids", store]
    for work, command, target in (
        ("`--help`", [VIDGRAPH, "--help"], 0.5),
        ("`info`", [VIDGRAPH, "info", store], 1),
        ("Import and open a store", opening, 1),
        ("A rerun with nothing to do", extract, 2),
    ):
        began = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        yield Row(work, f"{time.perf_counter() - began:.2f} s", "", f"target {target} s")


def long_videos(data: Path, folder: Path) -> Iterator[Row]:
    """Every stage of the default recipe at 1 fps, with the detector's input made small."""
    clip, results = folder / "clip.mp4", []
    source = ffmpeg.input(str(data / "videos" / "bikes.mp4"))
    source.output(str(clip), s="320x136").run(quiet=True)
    for minutes in (12, 120):
        video, store = folder / f"{minutes}.mp4", folder / f"{minutes}.zarr"
        looped = ffmpeg.input(str(clip), stream_loop=minutes * 6 - 1)
        looped.output(str(video), c="copy").run(quiet=True)
        settings = ["--set=frames.fps=1", "--set=objects.size=128"]
        seconds, peak = measure([VIDGRAPH, "extract", video, "-o", store, *settings])
        output = sum(array.nbytes for array in vidgraph.open(store)[str(minutes)].values())
        results.append((seconds, (peak - output) / 1e9))
    (short, small), (long, large) = results
    work = "Two hours at 1 fps against twelve minutes: "
    ratio = f"{large / small:.2f}x"
    yield Row(work + "memory less output", f"{large:.2f} GB", f"{small:.2f} GB", ratio)
    yield Row(work + "time", f"{long:.0f} s", f"{short:.0f} s", f"{long / short:.1f}x")


def further_videos(video: Path, count: int, folder: Path, **options: Any) -> tuple[float, float]:
    """Videos a second, by the clock and by this process's CPU time, with start-up subtracted."""

    def extract(videos: int) -> NDArray[np.float64]:
        manifest, store = copies(video, videos, folder), mkdtemp(dir=folder)
        began = np.array([time.perf_counter(), time.process_time()])
        outcome = vidgraph.extract(manifest, store, ray="local", worker_cores=1, **options)
        assert outcome.extracted == videos, outcome.failures
        return np.array([time.perf_counter(), time.process_time()]) - began

    extract(2)
    clock, cpu = count / (extract(2 + count) - extract(2))
    return clock, cpu


def ray_workers(data: Path, folder: Path) -> Iterator[Row]:
    """Each run is pinned to as many cores as it has workers, decoders and driver included."""
    tiny, cores = folder / "tiny.mp4", sorted(os.sched_getaffinity(0))
    ffmpeg.input("testsrc=size=32x32:duration=0.2", f="lavfi").output(str(tiny)).run(quiet=True)

    def rates(workers: int, video: Path, count: int, **options: Any) -> tuple[float, float]:
        return in_fresh_process(_pinned, cores[:workers], video, count, folder, options)

    video = data / "videos" / "TUD-Stadtmitte.mp4"
    one, two = (rates(n, video, 8, settings={"frames.count": 8})[0] for n in (1, 2))
    work = "Two one-core Ray workers against one, default recipe"
    yield Row(work, f"{two:.3f} videos/s", f"{one:.3f} videos/s", f"{two / one:.2f}x")
    clock, cpu = rates(2, tiny, 10_000, only="frames")
    result = f"{cpu:,.0f} videos for each CPU second of the driver"
    yield Row("Tiny videos on two Ray workers, frames only", f"{clock:,.0f} videos/s", "", result)


def _pinned(
    cores: list[int], video: Path, count: int, folder: Path, options: dict[str, Any]
) -> tuple[float, float]:
    os.sched_setaffinity(0, cores)
    with ray_session("local"):
        return further_videos(video, count, folder, **options)


def run(data: Path) -> Iterator[Row]:
    with TemporaryDirectory() as name:
        yield from start_up(data, Path(name))
        yield from ray_workers(data, Path(name))
        yield from long_videos(data, Path(name))


if __name__ == "__main__":
    main(run)
