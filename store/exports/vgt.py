"""The two HDF5 files that VGT and CoVGT read."""

from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from ..reader import Record
from ..training.arranging import Arrangement
from .floats import as_float32
from .names import numbers
from .output import Output, Unfit

CLIPS, LENGTH = 8, 4
_KEYS = "ids", "feat", "bbox", "ids", "resnet_features"


def write(records: Iterable[Record], output: Output) -> None:
    split = output.split = output.split or "train"
    number_of = numbers(output.store.ids)
    with (
        h5py.File(regions_path := output.path("region_feat_n/regions"), "w") as regions,
        h5py.File(output.path(f"frame_feat/app_feat_{split}.h5"), "w") as frames,
        output.split_path("sizes", ".csv").open("w") as sizes,
    ):
        print("video_id,width,height", file=sizes)
        places = zip([regions] * 3 + [frames] * 2, _KEYS, strict=True)
        datasets: list[h5py.Dataset] = []
        for row, record in enumerate(records):
            number = np.array(output.alias(record.id, number_of[record.id]), np.int64)
            appearance, features, boxes = _clips(record)
            print(number, *record["frames/size"], sep=",", file=sizes)
            values = number, features, boxes, number, appearance
            datasets = datasets or [
                file.create_dataset(key, (len(output.ids), *value.shape), value.dtype)
                for (file, key), value in zip(places, values, strict=True)
            ]
            for dataset, value in zip(datasets, values, strict=True):
                dataset[row] = value
    regions_path.rename(regions_path.with_name(f"acregion_{CLIPS}c{boxes.shape[2]}b_{split}.h5"))


def _clips(record: Record) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """float32 frame features (8, 4, D), region features (8, 4, N, D) and xyxy (8, 4, N, 4)."""
    count = record.shape("frames/index")[0]
    length = record.store.stages["tracks"].settings["clip_length"]
    if (count, length) != (CLIPS * LENGTH, LENGTH):
        raise Unfit(
            f"video {record.id!r} has {count} frames in clips of {length}, "
            f"not {CLIPS * LENGTH} in clips of {LENGTH}"
        )
    linked = Arrangement(record, None, LENGTH)
    appearance, features, boxes = (
        as_float32(linked.array(name))
        for name in ("appearance/features", "objects/features", "objects/boxes")
    )
    valid = linked.array("objects/valid")
    # The loader reads no mask, so an empty slot repeats one of its frame's regions.
    for frame in map(tuple, np.argwhere(~valid.all(-1))):
        full, empty = np.flatnonzero(valid[frame]), np.flatnonzero(~valid[frame])
        if len(full):
            for array in features[frame], boxes[frame]:
                array[empty] = array[full[empty % len(full)]]
        else:
            boxes[frame] = 0, 0, *record["frames/size"]
            features[frame] = appearance[frame] if appearance.shape[-1] == features.shape[-1] else 0
    return appearance, features, boxes
