"""Bottom-up-attention regions of images: Skill-Concept's .npz files, and the TSV."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pybase64 import b64encode

from ..reader import Record
from .floats import as_float32
from .names import file_name, numbers, own_numbers
from .output import Output, Unfit

THRESHOLD, FEWEST, MOST = 0.2, 10, 100


def write_npz(records: Iterable[Record], output: Output) -> None:
    number_of = numbers(output.store.ids)
    for record in records:
        (_, boxes, features), *others = _regions(record)
        if others:
            raise Unfit(f"video {record.id!r} has {len(others) + 1} sampled frames, not one")
        number = output.alias(record.id, number_of[record.id])
        # The loader takes the number from the file's name: the image's own name, if that has it.
        name = record.source.path.rpartition("/")[2]
        ending = name.rpartition("_")[2].partition(".")[0]
        if not (ending.isdecimal() and int(ending) == number and file_name(name) == name):
            name = str(number)
        width, height = record["frames/size"]
        np.savez(
            output.path(f"{name}.npz"),
            x=features.T, bbox=boxes, num_bbox=len(boxes), image_w=width, image_h=height,
        )  # fmt: skip


def write_tsv(records: Iterable[Record], output: Output) -> None:
    """A row for an image, and one called `id:frame` for each sampled frame of a video."""
    number_of = own_numbers(output.store.ids)
    with output.split_path("features", ".tsv").open("wb") as file:
        for record in records:
            (width, height), index = record["frames/size"].tolist(), record["frames/index"]
            single = index[0] == index[-1]
            if single and number_of:
                name = str(output.alias(record.id, number_of[record.id]))
            else:
                name = output.name(record.id)
            for frame, boxes, features in _regions(record):
                image = name if single else f"{name}:{frame}"
                head = f"{image}\t{width}\t{height}\t{len(boxes)}\t".encode()
                file.write(
                    b"".join([head, b64encode(boxes.data), b"\t", b64encode(features.data), b"\n"])
                )


def _regions(record: Record) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
    """Each distinct frame's number, with float32 xyxy (K, 4) and features (K, D), best first."""
    boxes, features, scores, valid = (
        record[f"objects/{name}"] for name in ("boxes", "features", "scores", "valid")
    )
    counts = (valid & (scores >= THRESHOLD)).sum(1).clip(FEWEST, MOST)
    for frame, t in zip(*np.unique(record["frames/index"], return_index=True), strict=True):
        slots = valid[t].nonzero()[0][: counts[t]]
        if len(slots):
            yield int(frame), boxes[t, slots], as_float32(features[t, slots])
        else:  # Readers cannot reshape an array of no regions.
            whole = np.array([[0, 0, *record["frames/size"]]], np.float32)
            yield int(frame), whole, np.zeros((1, features.shape[-1]), np.float32)
