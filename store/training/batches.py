"""`vidgraph.collate`: items of a Dataset into one batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import default_collate

from .buffers import allocate

_EDGE_LISTS = ("graph/edge_type", "graph/edge_weight")
_PADDING = {"tracks/ids": -1}  # 0 is an identity


def collate(items: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Stack items, padding each tensor's first axis; `<name>_mask` (B, longest) is False there.

    Edge lists are joined instead, as PyTorch Geometric does: `graph/edge_index` then points into
    the batch's padded objects, flattened. Other values are collated as torch would.
    """
    batch: dict[str, Any] = {}
    for name in items[0]:
        values = [item[name] for item in items]
        if name == "graph/edge_index":
            nodes = max(int(item["graph/num_nodes"]) for item in items)
            batch[name] = torch.cat([edges + i * nodes for i, edges in enumerate(values)], dim=1)
        elif name in _EDGE_LISTS:
            batch[name] = torch.cat(values)
        elif isinstance(values[0], Tensor) and values[0].ndim:
            batch[name] = _pad(name, values)
            lengths = torch.tensor([value.shape[0] for value in values])
            batch[f"{name}_mask"] = torch.arange(batch[name].shape[1]) < lengths[:, None]
        elif all(isinstance(value, list) and _is_text(value) for value in values):
            batch[name] = values
        else:
            batch[name] = default_collate(values)
    return batch


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(map(_is_text, value)))


def _pad(name: str, values: list[Tensor]) -> Tensor:
    first = values[0]
    for value in values:
        if (value.shape[1:], value.dtype) != (first.shape[1:], first.dtype):
            raise ValueError(
                f"cannot batch {name}: one item is {first.dtype} {tuple(first.shape)} and another "
                f"{value.dtype} {tuple(value.shape)}. Only the first axis may differ."
            )
    shape = (len(values), max(len(value) for value in values), *first.shape[1:])
    # A Dataset asked for a whole batch has read the items into their places already.
    out = first._base
    if not (
        out is not None
        and out.shape == shape
        and all(
            value._base is out and value.is_contiguous() and value.data_ptr() == row.data_ptr()
            for value, row in zip(values, out, strict=True)
        )
        and getattr(out, "is_batch", False)
    ):
        out = allocate(name, shape, first.dtype)
        for row, value in zip(out, values, strict=True):
            row[: len(value)] = value
    for i, value in enumerate(values):
        if len(value) < shape[1]:
            out[i, len(value) :] = _PADDING.get(name, 0)
    return out.detach()
