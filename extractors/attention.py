"""Attention in bfloat16 on processors without AMX, where torch's own kernel is slow."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

# Logits a head. Few do not repay extra calls; many outgrow the cache unless heads go one by one.
FEW_LOGITS, MANY_LOGITS = 1 << 15, 1 << 18


def has_fast_attention(where: torch.device, dtype: torch.dtype) -> bool:
    return where.type != "cpu" or dtype != torch.bfloat16 or torch.cpu._is_amx_tile_supported()


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Scaled dot-product attention over (B, heads, tokens, channels)."""
    logits = q.shape[2] * k.shape[2]
    if has_fast_attention(q.device, q.dtype) or logits < FEW_LOGITS:
        return F.scaled_dot_product_attention(q, k, v)
    # Softmax ignores what all keys share, and smaller logits lose less in rounding.
    k = (k - k.mean(2, keepdim=True)) * q.shape[-1] ** -0.5
    if logits < MANY_LOGITS:
        return (q @ k.mT).softmax(-1) @ v
    heads = zip(*(each.contiguous().flatten(0, 1) for each in (q, k, v.mT)), strict=True)
    # The logits stay in oneDNN's own tensors, whose softmax is twice as fast.
    product = torch.ops.aten.mkldnn_linear
    results = [product(product(a.to_mkldnn(), b).softmax(-1), c).to_dense() for a, b, c in heads]
    return torch.stack(results).unflatten(0, q.shape[:2])


class _Redirect(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_plain = len(args) == 3 and not any(torch.is_tensor(v) or v for v in kwargs.values())
        if func is F.scaled_dot_product_attention and is_plain:
            q, k, v = args
            if q.ndim == 4 and q.shape[:2] == k.shape[:2]:
                return attend(q, k, v)
        return func(*args, **kwargs)


def with_fast_attention(forward: Callable[..., Any]) -> Callable[..., Any]:
    """`forward`, with its unmasked calls of `scaled_dot_product_attention` sent to `attend`."""

    def redirected(*args: Any, **kwargs: Any) -> Any:
        with _Redirect():
            return forward(*args, **kwargs)

    return redirected
