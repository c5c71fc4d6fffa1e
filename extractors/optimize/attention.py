"""Attention in bfloat16 on processors without AMX, where torch's own kernel is slow."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from .x86.loops import WIDTH

# Few logits a head do not repay extra calls. Heads go in groups, as many would outgrow the cache.
FEW_LOGITS, MANY_LOGITS = 1 << 15, 1 << 18


def has_fast_attention(where: torch.device, dtype: torch.dtype) -> bool:
    slow = torch.cpu._is_avx512_bf16_supported() and not torch.cpu._is_amx_tile_supported()
    return not (slow and where.type == "cpu" and dtype == torch.bfloat16)


def attend(q: Tensor, k: Tensor, v: Tensor, scale: float | None = None) -> Tensor:
    """Scaled dot-product attention over (B, heads, tokens, channels)."""
    logits = q.shape[2] * k.shape[2]
    if has_fast_attention(q.device, q.dtype) or logits < FEW_LOGITS:
        return F.scaled_dot_product_attention(q, k, v, scale=scale)
    from .x86.loops.maps import exponentiate

    # Softmax ignores what all keys share, and smaller logits lose less in rounding.
    keys, k = k.shape[2], k.float()
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    k = k.sub_(k.mean(2, keepdim=True)).mul_(scale / math.log(2)).to(q.dtype)
    if spare := -keys % WIDTH:
        k, v = (F.pad(each, (0, 0, 0, spare)) for each in (k, v))
    sums, results = q.new_empty(*q.shape[:3], 1, dtype=torch.float32), []
    heads = max(1, MANY_LOGITS // logits)
    groups = (each.contiguous().flatten(0, 1).split(heads) for each in (q, k, v, sums))
    for queries, padded, values, totals in zip(*groups, strict=True):
        weights = queries.bmm(padded.mT)
        weights[..., keys:] = -math.inf
        exponentiate(totals.numel(), weights.flatten(0, 1), totals.flatten())
        results.append(weights.bmm(values))
        del weights  # so that the next take their place in the cache
    return torch.cat(results).unflatten(0, q.shape[:2]).div_(sums)


class _Redirect(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.scaled_dot_product_attention and len(args) == 3:
            q, k, v = args
            others = [value for key, value in kwargs.items() if key != "scale"]
            is_plain = not any(torch.is_tensor(value) or value for value in others)
            if is_plain and q.ndim == 4 and q.shape[:2] == k.shape[:2]:
                return attend(q, k, v, kwargs.get("scale"))
        return func(*args, **kwargs)


def with_fast_attention(forward: Callable[..., Any]) -> Callable[..., Any]:
    """`forward`, with its unmasked calls of `scaled_dot_product_attention` sent to `attend`."""

    @wraps(forward)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        with _Redirect():
            return forward(*args, **kwargs)

    return redirected
