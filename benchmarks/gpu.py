"""The pipeline against the stock loop on one GPU, with seeded weights, no network and no Ray.

`--device cpu --videos 1 --frames 4 --size 96` runs the same code without a GPU.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from .report import Row
from .seeded import seeded_workload, write_pan
from .speed.pipeline import against_stock, time_ours
from .speed.stock import Workload, in_fresh_process

STOCK_VIDEOS = 8


def time_ours_and_card(videos: Sequence[Path], work: Workload) -> tuple[float, float | None]:
    """Seconds for each further video, and the share of that time in which a kernel was running."""
    if work.device == "cpu":
        return time_ours(videos[0], videos[1:], work), None
    card = f"--id=GPU-{torch.cuda.get_device_properties(work.device).uuid}"
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"]
    samples: list[tuple[float, str]] = []
    with subprocess.Popen(["nvidia-smi", card, *query], stdout=subprocess.PIPE, text=True) as smi:
        lines = ((time.monotonic(), line.strip()) for line in smi.stdout or ())
        reader = threading.Thread(target=samples.extend, args=[lines])
        reader.start()
        try:
            each = time_ours(videos[0], videos[1:], work)
            since = time.monotonic() - each * (len(videos) - 1)
        finally:
            smi.terminate()
            reader.join()
    shares = [int(text) / 100 for when, text in samples if when >= since and text.isdigit()]
    return each, statistics.mean(shares) if shares else None  # a MIG slice reports none


def measure(device: str, videos: int, frames: int, size: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        work = seeded_workload(folder, device, frames, size)
        paths = [folder / f"{number}.mp4" for number in range(videos + 1)]
        write_pan(paths[0], 360, 640, 8 * frames)
        for path in paths[1:]:
            shutil.copy(paths[0], path)
        ours, busy = in_fresh_process(time_ours_and_card, paths, work)
        yield from against_stock(ours, paths[1 : 1 + STOCK_VIDEOS], work)
        yield Row("The card is busy", "not reported" if busy is None else f"{busy:.0%}", "", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--videos", type=int, default=200)
    parser.add_argument("--frames", type=int, default=32)
    parser.add_argument("--size", type=int, default=800)
    arguments = parser.parse_args()
    if arguments.device != "cpu" and not torch.cuda.is_available():
        parser.error("there is no CUDA device; --device cpu runs the same code without one")
    for row in measure(**vars(arguments)):
        print(" | ".join(row), flush=True)
