"""Text to video on MSR-VTT 1k-A, through `extract` and `search`, one query at a time.

The stores stay in build/msrvtt, so a second run extracts nothing. The ranking's constants were
chosen on the even-numbered clips, so the odd-numbered captions are also reported alone.
"""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import vidgraph
from vidgraph.extractors.embeddings.image_text import TextEncoder
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.runtime.device import Device

from ..report import Row, main

STORES = Path(__file__).parents[2] / "build" / "msrvtt"
MODELS = {  # by the store's name: the model in words, and settings beyond `--recipe search`
    "clip": (
        "CLIP ViT-B/32, a frame a second",
        {"embedding.model": "timm/vit_base_patch32_clip_224.openai"},
    ),
    "siglip2": ("SigLIP 2 B/16, 8 frames", {"embedding.frames.count": 8}),
}


def recalls(ranks: np.ndarray) -> str:
    return ", ".join(f"R@{k} {100 * np.mean(ranks < k):.1f}" for k in (1, 5, 10))


def run(data: Path) -> Iterator[Row]:
    with (data / "msrvtt" / "MSRVTT_JSFUSION_test.csv").open() as file:
        rows = [(row["video_id"], row["sentence"]) for row in csv.DictReader(file)]
    ids, captions = zip(*rows, strict=True)
    is_odd = np.array([int(id.removeprefix("video")) % 2 for id in ids], bool)
    for name, (words, settings) in MODELS.items():
        path = STORES / f"{name}.zarr"
        try:
            vidgraph.extract(data / "msrvtt" / "videos", path, "search", settings, only="embedding")
        except ModelError as error:
            yield Row(words, f"not measured: {error}", "", "")
            continue
        store = vidgraph.open(path)
        found = ([hit.id for hit in vidgraph.search(store, caption)] for caption in captions)
        ours = np.array([[*hits, id].index(id) for hits, id in zip(found, ids, strict=True)])
        means = np.array([store[id]["embedding/features"].mean(0, np.float32) for id in ids])
        encode = TextEncoder(
            store.stages["embedding"].settings["model"], Device.choose("cpu", "auto")
        )
        cosines = encode(captions) @ means.T / np.linalg.norm(means, axis=1)
        pooled = (cosines > cosines.diagonal()[:, None]).sum(1)
        for which, part in ("all", slice(None)), ("odd", is_odd):
            gain = 100 * (np.mean(ours[part] < 1) - np.mean(pooled[part] < 1))
            peer = f"{recalls(pooled[part])}, mean pooling"
            yield Row(f"{words}, {which} captions", recalls(ours[part]), peer, f"{gain:+.1f} R@1")


if __name__ == "__main__":
    main(run)
