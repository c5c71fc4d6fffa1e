"""The pipeline and every family of networks against stock on one GPU, with seeded weights.

It needs no network and no Ray. `--device cpu --videos 10 --frames 4 --size 96 --only pipeline`
runs the same code without a GPU.
"""

import argparse
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from .report import Row
from .seeded import SIZES, seeded_workload, write_corpus
from .speed import families
from .speed.pipeline import against_stock, time_ours
from .speed.stock import Workload, in_fresh_process

FIRST = 4 * len(SIZES)  # videos that warm up, and whose time is taken off


def time_ours_and_card(videos: Sequence[Path], work: Workload) -> tuple[float, float | None]:
    """Seconds for each further video, and the share of that time in which a kernel was running."""
    if work.device == "cpu":
        return time_ours(videos[:FIRST], videos[FIRST:], work), None
    card = f"--id=GPU-{torch.cuda.get_device_properties(work.device).uuid}"
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"]
    samples: list[tuple[float, str]] = []
    with subprocess.Popen(["nvidia-smi", card, *query], stdout=subprocess.PIPE, text=True) as smi:
        lines = ((time.monotonic(), line.strip()) for line in smi.stdout or ())
        reader = threading.Thread(target=samples.extend, args=[lines])
        reader.start()
        try:
            each = time_ours(videos[:FIRST], videos[FIRST:], work)
            since = time.monotonic() - each * (len(videos) - FIRST)
        finally:
            smi.terminate()
            reader.join()
    shares = [int(text) / 100 for when, text in samples if when >= since and text.isdigit()]
    return each, statistics.mean(shares) if shares else None  # a MIG slice reports none


def measure_pipeline(device: str, videos: int, frames: int, size: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        work = seeded_workload(Path(name), device, frames, size)
        paths = write_corpus(Path(name), FIRST + videos, 8 * frames)
        ours, busy = in_fresh_process(time_ours_and_card, paths, work)
        share = "not reported" if busy is None else f"{busy:.0%}"
        yield Row("Videos a second; the card is busy", f"{1 / ours:.1f}; {share}", "", "")
        yield from against_stock(ours, paths[: len(SIZES)], work)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--videos", type=int, default=300)
    parser.add_argument("--frames", type=int, default=32)
    parser.add_argument("--size", type=int, default=800)
    parser.add_argument("--only", nargs="+", default=["pipeline", *families.TIMED])
    options = vars(parser.parse_args())
    if options["device"] != "cpu" and not torch.cuda.is_available():
        parser.error("there is no CUDA device; --device cpu runs the same code without one")
    for name in options.pop("only"):
        one = [] if name == "pipeline" else [families.measure(name, options["device"])]
        for row in one or measure_pipeline(**options):
            print(" | ".join(row), flush=True)
