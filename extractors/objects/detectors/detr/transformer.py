"""DETR's transformer and heads (Carion et al., 2020), for inference on unpadded frames."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ....optimize.attention import attend
from ....optimize.kernels import FusedLinear
from ....optimize.x86.loops import WIDTH
from ....optimize.x86.quantization import Int8Linear
from ....optimize.x86.sparse import SparseLinear
from ....runtime.device import Device


def sine_positions(height: int, width: int, channels: int, device: torch.device) -> Tensor:
    """(height * width, channels) float32: half the channels encode the row, half the column."""
    periods = (torch.arange(channels // 4, device=device) * (4 / channels * math.log(1e4))).exp()

    def encode(count: int) -> Tensor:
        angles = torch.arange(1, count + 1, device=device) / (count + 1e-6) * (2 * math.pi)
        angles = angles[:, None] / periods
        return torch.stack((angles.sin(), angles.cos()), -1).flatten(1)

    rows, columns = torch.broadcast_tensors(encode(height)[:, None], encode(width)[None])
    return torch.cat((rows, columns), -1).flatten(0, 1)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj, self.k_proj = nn.Linear(width, width), nn.Linear(width, width)
        self.v_proj, self.out_proj = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        q, k, v = (
            each.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for each in (self.q_proj(queries), self.k_proj(keys), self.v_proj(values))
        )
        return self.out_proj(attend(q, k, v).transpose(1, 2).flatten(2))


class Layer(nn.Module):
    """An encoder layer or, with `cross`, a decoder layer. Sums and norms stay in float32."""

    def __init__(self, width: int, heads: int, hidden: int, cross: bool) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = Attention(width, heads), nn.LayerNorm(width)
        if cross:
            self.encoder_attn = Attention(width, heads)
            self.encoder_attn_layer_norm = nn.LayerNorm(width)
        self.fc1: Any = nn.Linear(width, hidden)
        self.fc2 = nn.Linear(hidden, width)
        self.final_layer_norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, positions: Tensor, *memory: Tensor) -> Tensor:
        placed = (x + positions).to(self.fc1.dtype)  # once, for queries and keys
        x = self.self_attn_layer_norm(x + self.self_attn(placed, placed, x))
        if memory:
            x = self.encoder_attn_layer_norm(x + self.encoder_attn(x + positions, *memory))
        return self.final_layer_norm(x + self.fc2(self.fc1(x)))  # `tune` puts the ReLU into fc1


class DetrTransformer(nn.Module):
    """Tensors are named as in the published checkpoints. Load them, then call `tune`."""

    def __init__(self, config: dict[str, Any], channels: int, labels: int) -> None:
        super().__init__()
        width = config.get("d_model", 256)

        def stack(part: str) -> nn.ModuleList:
            heads = config.get(f"{part}_attention_heads", 8)
            hidden, depth = config.get(f"{part}_ffn_dim", 2048), config.get(f"{part}_layers", 6)
            return nn.ModuleList(
                Layer(width, heads, hidden, cross=part == "decoder") for _ in range(depth)
            )

        self.input_projection = nn.Linear(channels, width)
        self.query_position_embeddings = nn.Embedding(config.get("num_queries", 100), width)
        self.encoder, self.decoder = stack("encoder"), stack("decoder")
        self.layernorm = nn.LayerNorm(width)
        self.class_labels_classifier = nn.Linear(width, labels + 1)
        self.bbox_predictor = nn.ModuleList(nn.Linear(width, out) for out in (width, width, 4))

    def tune(self, device: Device) -> None:
        """Fuse the linear layers. The heads stay in float32: rounding moves boxes by pixels."""
        exact = replace(device, dtype=torch.float32)
        for path, layer in list(self.named_modules()):
            if isinstance(layer, nn.Linear):
                is_head = path.startswith(("class_labels_classifier", "bbox_predictor"))
                has_relu = path.endswith(("fc1", "bbox_predictor.0", "bbox_predictor.1"))
                activation = "relu" if has_relu else "none"
                # In the published model, a tenth or less of these layers' input gets past a ReLU.
                is_sparse = path.endswith(("fc2", "input_projection"))
                kind: Any = SparseLinear if is_sparse else FusedLinear
                # The other layers are too small to repay coding their input.
                is_large = path.startswith("encoder") and path.endswith("fc1")
                if device.precision == "int8" and is_large and layer.in_features % WIDTH == 0:
                    kind = Int8Linear
                fused = kind(layer.weight, layer.bias, activation, exact if is_head else device)
                self.set_submodule(path, fused)
        self.requires_grad_(False).to(device.torch)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """(B, C, h, w) to logits (B, Q, labels + 1) and cxcywh boxes (B, Q, 4) in [0, 1]."""
        count, _, height, width = features.shape
        memory = self.input_projection(features.permute(0, 2, 3, 1).flatten(1, 2)).float()
        positions = sine_positions(height, width, memory.shape[-1], memory.device)
        for layer in self.encoder:
            memory = layer(memory, positions)
        keys, values = (memory + positions).to(features.dtype), memory.to(features.dtype)
        queries = self.query_position_embeddings.weight
        x = queries.new_zeros(count, *queries.shape)
        for layer in self.decoder:
            x = layer(x, queries, keys, values)
        x = boxes = self.layernorm(x)
        for layer in self.bbox_predictor:
            boxes = layer(boxes)
        return self.class_labels_classifier(x), boxes.sigmoid()
