"""What the families share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import transformers
from numpy.typing import NDArray
from tokenizers.pre_tokenizers import ByteLevel
from torch import nn

from vidgraph.pipeline.stage import Stage

Frames = NDArray[np.uint8]  # (B, H, W, 3); for a video model, (B, L, H, W, 3)


class Family(NamedTuple):
    stage: type[Stage]
    settings: dict[str, Any]
    model: nn.Module  # which `stock` runs, on whatever device it has been moved to
    stock: Callable[[Frames], Any]  # features, or a dict of boxes, scores and labels a frame
    texts: Callable[[list[str]], Any] | None = None  # stock's vectors for texts


Builder = Callable[[Path, bool], Family]  # from a folder to write to, and whether to be small

LAYERS = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
SMALL = LAYERS | {"intermediate_size": 128, "initializer_range": 0.1}


def saved(folder: Path, model: Any, *parts: Any) -> dict[str, Any]:
    """Save a transformers model with its processors, and give the settings that name it."""
    for each in (model.eval().requires_grad_(False), *parts):
        each.save_pretrained(folder)
    return {"model": str(folder)}


def device_of(model: nn.Module) -> Any:
    return next(model.parameters()).device


def letters_tokenizer() -> tuple[Any, dict[str, int]]:
    """CLIP's tokenizer with a token a letter, and the keys of a text config that suit it."""
    letters = sorted(ByteLevel.alphabet())
    tokens = [*letters, *(f"{each}</w>" for each in letters), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = transformers.CLIPTokenizer({token: i for i, token in enumerate(tokens)}, [])
    ends = {f"{end}_token_id": getattr(tokenizer, f"{end}_token_id") for end in ("bos", "eos")}
    return tokenizer, {"vocab_size": len(tokens), "pad_token_id": 1, **ends}
