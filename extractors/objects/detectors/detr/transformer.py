"""DETR's transformer and heads (Carion et al., 2020), for inference on unpadded frames."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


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
        self.heads, self.attend = heads, F.scaled_dot_product_attention
        self.q_proj, self.k_proj = nn.Linear(width, width), nn.Linear(width, width)
        self.v_proj, self.out_proj = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        q, k, v = (
            each.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for each in (self.q_proj(queries), self.k_proj(keys), self.v_proj(values))
        )
        return self.out_proj(self.attend(q, k, v).transpose(1, 2).flatten(2))


class Layer(nn.Module):
    """An encoder layer or, with `cross`, a decoder layer. Sums and norms stay in float32."""

    def __init__(self, width: int, heads: int, hidden: int, cross: bool) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = Attention(width, heads), nn.LayerNorm(width)
        if cross:
            self.encoder_attn = Attention(width, heads)
            self.encoder_attn_layer_norm = nn.LayerNorm(width)
        self.fc1, self.relu = nn.Linear(width, hidden), nn.ReLU()
        self.fc2 = nn.Linear(hidden, width)
        self.final_layer_norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, positions: Tensor, dtype: torch.dtype, *memory: Tensor) -> Tensor:
        placed = (x + positions).to(dtype)  # once, for queries and keys
        x = self.self_attn_layer_norm(x + self.self_attn(placed, placed, x))
        if memory:
            x = self.encoder_attn_layer_norm(x + self.encoder_attn(x + positions, *memory))
        return self.final_layer_norm(x + self.fc2(self.relu(self.fc1(x))))


class DetrTransformer(nn.Module):
    """Tensors are named as in the published checkpoints."""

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
        self.relu = nn.ReLU()

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """(B, C, h, w) to logits (B, Q, labels + 1) and cxcywh boxes (B, Q, 4) in [0, 1]."""
        count, _, height, width = features.shape
        memory = self.input_projection(features.permute(0, 2, 3, 1).flatten(1, 2)).float()
        positions = sine_positions(height, width, memory.shape[-1], memory.device)
        for layer in self.encoder:
            memory = layer(memory, positions, features.dtype)
        keys, values = (memory + positions).to(features.dtype), memory.to(features.dtype)
        queries = self.query_position_embeddings.weight
        x = queries.new_zeros(count, *queries.shape)
        for layer in self.decoder:
            x = layer(x, queries, features.dtype, keys, values)
        x = boxes = self.layernorm(x)
        for layer in list(self.bbox_predictor)[:2]:
            boxes = self.relu(layer(boxes))
        return self.class_labels_classifier(x), self.bbox_predictor[2](boxes).sigmoid()
