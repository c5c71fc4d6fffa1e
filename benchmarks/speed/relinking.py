"""The share of the default recipe's time that tracks and graphs take."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import vidgraph

from ..report import Row, main, seconds

VIDEOS = ("bikes.mp4", "vtest.avi", "gym_basketball.mp4")  # crowded, so there is much to link


def run(data: Path) -> Iterator[Row]:
    videos = [data / "videos" / name for name in VIDEOS]
    with TemporaryDirectory() as folder:
        vidgraph.extract(videos[0], f"{folder}/warm.zarr", settings={"frames.count": 2})
        store = f"{folder}/store.zarr"
        others = "appearance,objects,keyframes,shots"
        rest = seconds(lambda: vidgraph.extract(videos, store, only=others))
        ours = seconds(vidgraph.extract, videos, store)
    share = f"{ours / (ours + rest):.1%}"
    yield Row("Tracks and graphs, as a run of their own", f"{ours:.2f} s", f"{rest:.1f} s", share)


if __name__ == "__main__":
    main(run)
