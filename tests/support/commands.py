"""Running the real command on a small corpus, and comparing the stores that it writes."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

import vidgraph
from examples.world.clips import write_video

VIDGRAPH = str(Path(sys.executable).with_name("vidgraph"))
NO_NETWORKS = ("--only", "shots", "--set", "frames.count=4")


def run(*arguments, status=0, **options):
    command = [VIDGRAPH, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def start(*arguments, **options):
    command = [VIDGRAPH, *map(str, arguments)]
    return psutil.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def wait_for(condition, seconds=120, every=0.02):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(every)
    return result


def gone(processes):
    def ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return wait_for(lambda: all(map(ended, processes)), 30)


def stored(store):
    """How many videos a store has, if it is there yet."""
    return len(vidgraph.open(store)) if (store / "zarr.json").exists() else 0


def write_clip(path, seed, frames=12):
    """Two shots of coloured blocks, with a cut half way."""
    rng = np.random.default_rng(seed)
    shots = rng.integers(0, 256, (2, 4, 6, 3), np.uint8).repeat(16, 1).repeat(16, 2)
    return write_video(path, (shots[2 * i // frames] for i in range(frames)))


def write_corpus(folder, videos, frames=12):
    """`videos` files, which are links to a few real ones."""
    for i in (i for i in range(videos) if not (folder / f"v{i:04}.mp4").exists()):
        if i < 5:
            write_clip(folder / f"v{i:04}.mp4", i, frames + i)
        else:
            (folder / f"v{i:04}.mp4").hardlink_to(folder / f"v{i % 5:04}.mp4")
    return folder


def assert_same(first, second):
    first, second = vidgraph.open(first), vidgraph.open(second)
    assert first.ids == second.ids
    assert first.failures == second.failures
    for video_id in first.ids:
        assert set(first[video_id]) == set(second[video_id])
        for name, array in first[video_id].items():
            np.testing.assert_array_equal(array, second[video_id][name], f"{video_id} {name}")


def contents(store):
    opened = vidgraph.open(store)
    return {id: {name: array.tolist() for name, array in opened[id].items()} for id in opened}


def parts(store):
    """The stages' parts, by their paths in the store."""
    return {path.parent.relative_to(store) for path in store.glob("[!_]*/*/zarr.json")}
