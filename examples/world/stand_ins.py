"""Seeded files in the formats of two large downloads that the drawn world has no use for."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torchvision.models.video import s3d


def write_s3d(path: Path) -> None:
    """An untrained S3D: its features are random projections of a window of frames."""
    torch.manual_seed(0)
    model = s3d()
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv3d):
            # torch's own initialisation shrinks the signal at each layer, to zero in float16.
            torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    torch.save(model.state_dict(), path)


def write_glove(path: Path, words: Iterable[str]) -> None:
    """A random 300-d vector for each word, in GloVe's text format."""
    rng = np.random.default_rng(0)
    lines = [" ".join([word, *(f"{x:.5f}" for x in rng.normal(0, 0.4, 300))]) for word in words]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
