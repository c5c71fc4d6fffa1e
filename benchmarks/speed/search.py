"""A query on large stores: 8 made-up SigLIP 2 vectors a video, and 4 utterances for every other.

The text goes through the real model. A million videos take 13 GB of disk while this runs.
"""

import resource
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import vidgraph
from vidgraph.extractors.embeddings.files import everyday_texts
from vidgraph.pipeline.planning.differences import digests
from vidgraph.pipeline.stages.embedding import EmbeddingStage
from vidgraph.store.format.spec import Fingerprint, Source, StageSpec
from vidgraph.store.writer import Proposal, Writer, adopt

from ..report import Row, main, seconds
from .stock import in_fresh_process

FRAMES, PART = 8, 20_000
QUERIES = "a dog catches a ball", "a man is talking about a car", "fold the egg whites in", "snow"


def grow(path: Path, videos: range) -> None:
    rng, stage, texts = np.random.default_rng(0), EmbeddingStage(), np.array(everyday_texts(), "T")
    embedding = StageSpec("embedding", stage.settings.model_dump(), digests(stage))
    adopt(path, Proposal([StageSpec("frames"), embedding, StageSpec("speech")], {}, {}))
    pool = rng.standard_normal((1 << 16, 768), np.float32)
    pool, numbers = np.float16(pool / np.linalg.norm(pool, axis=1)[:, None]), np.arange(FRAMES)
    writer = Writer(path)
    for video in videos:
        said, id = video % 2 * 4, f"video{video:07}"
        arrays = {"frames/index": numbers, "embedding/time": numbers + 0.5}
        arrays |= {"embedding/index": numbers, "speech/text": texts[rng.integers(0, 180, said)]}
        arrays |= {"speech/start": numbers[:said] * 2.0, "speech/end": numbers[:said] * 2.0 + 1}
        arrays["embedding/features"] = pool[rng.integers(0, len(pool), FRAMES)]
        source = Source(f"/videos/{id}.mp4", frames=FRAMES, duration=FRAMES)
        writer.add(id, video + 1, arrays, dict.fromkeys(arrays, ()), source, None)
        writer.locate(id, video + 1, source, Fingerprint(1, 1, video + 1))
        if (video + 1) % PART == 0:
            writer.close()
    writer.close()


def query(path: Path) -> tuple[float, float, float]:
    """Seconds for the first query and for a later one, and the peak memory in GB."""
    store = vidgraph.open(path)
    first = seconds(vidgraph.search, store, "the first query reads every vector")
    later = statistics.median(seconds(vidgraph.search, store, text) for text in QUERIES * 2)
    return first, later, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def run(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for videos in range(100_000), range(100_000, 1_000_000):
            grow(path := Path(folder, "store.zarr"), videos)
            first, later, memory = in_fresh_process(query, path)
            found = f"{later:.2f} s warm, {first:.0f} s at first; {memory:.1f} GB"
            yield Row(f"A query on {videos.stop:,} videos", found, "", "")


if __name__ == "__main__":
    main(run)
