"""Layers that several of the models use. Every mask is True where there is data."""

import torch
from torch import Tensor, nn

HEADS = 8
DROPOUT = 0.1


class FeatureInput(nn.Module):
    """Projects stored features (..., D) to (..., width), after centring and scaling them.

    Features of a ReLU network share one large common direction. Taking away the mean of the
    training set leaves what tells them apart, whichever network they came from.
    """

    mean: Tensor
    batches: Tensor

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("batches", torch.zeros(()))
        self.project = nn.Sequential(
            nn.LayerNorm(size, eps=1e-12, elementwise_affine=False), nn.Linear(size, width)
        )

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        features = features.float()
        rows = features.flatten(0, -2) if mask is None else features[mask]
        if self.training and len(rows):
            self.batches += 1
            self.mean += (rows.mean(0) - self.mean) / self.batches
        return self.project(features - self.mean)


class SelfAttention(nn.Module):
    """LN(MHSA(X) + X) over (B, L, width)."""

    def __init__(self, width: int, heads: int = HEADS) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        padding = None if mask is None else ~mask
        attended, _ = self.attention(x, x, x, key_padding_mask=padding, need_weights=False)
        return self.norm(x + attended)


def mlp(size: int, hidden: int, out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(size, hidden), nn.ReLU(), nn.Linear(hidden, out))


def sinusoids(length: int, width: int) -> Tensor:
    """The transformer's position encoding, (length, width)."""
    angles = torch.arange(length)[:, None] * 1e-4 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


def with_positions(x: Tensor) -> Tensor:
    """Add the position encoding to (..., L, width)."""
    return x + sinusoids(*x.shape[-2:]).to(x)


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    """(..., L, D) and (..., L) to (..., D); zero where the mask is empty."""
    return (x * mask[..., None]).sum(-2) / mask.sum(-1, keepdim=True).clamp(min=1)


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """Softmax over the last axis; zero where the mask is empty."""
    return scores.masked_fill(~mask, -1e9).softmax(-1) * mask
