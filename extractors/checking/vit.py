"""A ViT classifier as transformers saves it, run by timm.

timm's can be traced and fused, takes any input size, and spares every run seconds of imports.
"""

import json
from typing import Any

import torch
from timm.layers import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer
from torch import nn

from ..errors import ModelError
from ..runtime.saved_models import PREPROCESSORS, SavedModel
from ..runtime.weights import first_line, read_checkpoint

_NAMES = {  # in order of replacement
    "vit.embeddings.cls_token": "cls_token",
    "vit.embeddings.position_embeddings": "pos_embed",
    "vit.embeddings.patch_embeddings.projection": "patch_embed.proj",
    "vit.encoder.layer": "blocks",
    "attention.attention.query": "attn.qkv",
    "attention.output.dense": "attn.proj",
    "intermediate.dense": "mlp.fc1",
    "output.dense": "mlp.fc2",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "vit.layernorm": "norm",
    "classifier": "head",
}


def load_vit(saved: SavedModel, side: int) -> nn.Module:
    """From (B, 3, side, side) normalised pixels to logits."""
    config, state = saved.config, {}
    tensors = {key: value for file in saved.weights for key, value in read_checkpoint(file).items()}
    try:
        for key, value in tensors.items():
            if ".query." in key:
                parts = (key.replace("query", part) for part in ("query", "key", "value"))
                value = torch.cat([tensors[part] for part in parts])
            if ".key." not in key and ".value." not in key:
                for theirs, ours in _NAMES.items():
                    key = key.replace(theirs, ours)
                state[key] = value.float()
        patch, width = config["patch_size"], config["hidden_size"]
        state["pos_embed"] = resample_abs_pos_embed(state["pos_embed"], [side // patch] * 2)
        with torch.device("meta"):
            network = VisionTransformer(
                img_size=side,
                patch_size=patch,
                num_classes=len(config["id2label"]),
                embed_dim=width,
                depth=config["num_hidden_layers"],
                num_heads=config["num_attention_heads"],
                mlp_ratio=config["intermediate_size"] / width,
                norm_layer=lambda n, **_: nn.LayerNorm(n, config["layer_norm_eps"]),
                weight_init="skip",
            )
        network.load_state_dict(state, assign=True)
    except (KeyError, RuntimeError) as error:
        raise ModelError(
            f"{saved.name} is not a plain ViT classifier ({first_line(error)})"
        ) from error
    return network


def statistics(saved: SavedModel) -> tuple[Any, Any]:
    """The mean and deviation of each colour, by which its input is normalised."""
    config = json.loads((saved.folder / next(filter(saved.has, PREPROCESSORS))).read_bytes())
    return config.get("image_mean", [0.5] * 3), config.get("image_std", [0.5] * 3)
