"""Appearance, objects and tracks through `vidgraph.extract`, against the stock loop.

Our time for each further video is that of a run over a first video and the others, less that of a
run over the first alone. It includes decoding, the scan of every frame for shots, and the store.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import vidgraph

from ..report import Row, main, seconds
from .stock import Workload, in_fresh_process, time_stock_loop

FIRST, FURTHER = "video_90.mov", ("bigbuckbunny.mp4", "TUD-Stadtmitte.mp4")


def time_ours(
    first: Sequence[Path], further: Sequence[Path], work: Workload, ray: str | None = None
) -> float:
    """Seconds for each further video."""
    settings = {
        "frames.count": work.frames,
        "objects.model": work.detector,
        "objects.size": work.size,
        "tracks.check": False,
        "appearance.model": work.network,
        "appearance.weights": work.network_weights,
    }

    def extract(*videos: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            only = ["appearance", "objects", "tracks"]
            outcome = vidgraph.extract(
                videos,
                f"{folder}/store.zarr",
                settings=settings,
                only=only,
                device=work.device,
                ray=ray,
            )
        assert outcome.extracted == len(videos), outcome.failures

    extract(*first)  # pays for the imports
    alone = seconds(extract, *first)
    return (seconds(extract, *first, *further) - alone) / len(further)


def against_stock(ours: float, videos: Sequence[Path], work: Workload) -> Iterator[Row]:
    for autocast, name in ((False, "stock loop"), (True, "with autocast and channels-last")):
        theirs = in_fresh_process(time_stock_loop, videos, work, autocast)
        yield Row(
            "Appearance, objects and tracks, each further video",
            f"{ours:.3g} s",
            f"{theirs:.3g} s, {name}",
            f"{theirs / ours:.1f}x",
        )


def run(data: Path) -> Iterator[Row]:
    first, *further = (data / "videos" / name for name in (FIRST, *FURTHER))
    ours = in_fresh_process(time_ours, [first], further, Workload())
    on_ray = in_fresh_process(time_ours, [first], further, Workload(), "local")
    yield Row(
        "Each further video, on a Ray worker",
        f"{on_ray:.2f} s",
        f"{ours:.2f} s, without Ray",
        f"{ours / on_ray:.2f}x",
    )
    yield from against_stock(ours, further, Workload())


if __name__ == "__main__":
    main(run)
