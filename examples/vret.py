"""VRET (Chen et al., 2022): translation guided by scene graphs, from VATEX's JSON."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vidgraph.store.errors import StoreError

from .annotations import read_vatex
from .generation import (
    PAD,
    State,
    Vocabulary,
    beam_search,
    commonest_words,
    next_word_loss,
    text_scores,
)
from .layers import DROPOUT, HEADS, FeatureInput, SelfAttention, masked_mean, with_positions
from .options import Options, Scores, main, parser
from .samples import Batch, load_splits
from .text import TextEncoder
from .training import build, fit, predict, report

ARRAYS = ["objects/features", "objects/labels", "objects/valid", "graph/adjacency"]
LAYERS = 2  # of graph convolution, of the video encoder and of the decoder
BEAMS = 5
LONGEST = 80  # tokens of a translation


class RelationalGraphEncoder(nn.Module):
    """A scene graph a frame to one vector a frame."""

    def __init__(self, region_size: int, label_size: int, width: int) -> None:
        super().__init__()
        self.regions = FeatureInput(region_size, width)
        self.labels = FeatureInput(label_size, width)
        self.convolutions = nn.ModuleList(nn.Linear(width, width) for _ in range(LAYERS))
        self.attention = nn.ModuleList(SelfAttention(width) for _ in range(LAYERS))

    def forward(
        self, regions: Tensor, labels: Tensor, valid: Tensor, adjacency: Tensor, frames: Tensor
    ) -> Tensor:
        """(B, T, N, D), (B, T, N, 300), (B, T, N), (B, T, N, N) and (B, T) to V, (B, T, width)."""
        h = F.relu(self.regions(regions, valid) + self.labels(labels, valid))
        for convolution in self.convolutions:
            h = F.relu(convolution(adjacency @ h))  # the Dataset gives D^-1/2 (A + I) D^-1/2
        v = with_positions(F.layer_norm(masked_mean(h, valid), h.shape[-1:]))  # H_v
        for attention in self.attention:
            v = attention(v, frames)
        return v


class VRET(nn.Module):
    def __init__(
        self, region_size: int, label_size: int, words: list[str], width: int, text_encoder: str
    ) -> None:
        super().__init__()
        self.vocabulary = Vocabulary(words)
        self.text = TextEncoder(text_encoder, width)
        self.graph = RelationalGraphEncoder(region_size, label_size, width)
        self.fusion = nn.MultiheadAttention(width, HEADS, batch_first=True)
        self.norm = nn.LayerNorm(width)
        self.embedding = nn.Embedding(len(self.vocabulary), width, PAD)
        self.decoder = nn.ModuleList(
            nn.TransformerDecoderLayer(width, HEADS, 4 * width, DROPOUT, batch_first=True)
            for _ in range(LAYERS)
        )
        self.generator = nn.Linear(width, len(self.vocabulary))

    def encode(self, batch: Batch, glove: Tensor) -> State:
        """Z^enc = LayerNorm(Z_xv + X): each source word attends to the frames."""
        video = batch.video
        frames = video["objects/valid_mask"]
        v = self.graph(
            video["objects/features"],
            glove[video["objects/labels"].long()],
            video["objects/valid"],
            video["graph/adjacency"],
            frames,
        )
        x, mask = self.text(batch.texts)
        seen, _ = self.fusion(x, v, v, key_padding_mask=~frames, need_weights=False)
        return {"fused": self.norm(seen + x), "mask": mask}

    def decode(self, tokens: Tensor, state: State) -> Tensor:
        """The decoder's output after each of (B, M) tokens, (B, M, width)."""
        y = with_positions(self.embedding(tokens))
        future = nn.Transformer.generate_square_subsequent_mask(y.shape[1], y.device)
        for layer in self.decoder:
            y = layer(y, state["fused"], future, memory_key_padding_mask=~state["mask"])
        return y

    def loss(self, batch: Batch, glove: Tensor) -> Tensor:
        wanted = [row.targets[0] for row in batch.rows]
        tokens = self.vocabulary.encode(wanted, LONGEST).to(glove.device)
        logits = self.generator(self.decode(tokens[:, :-1], self.encode(batch, glove)))
        return next_word_loss(logits, tokens)

    def translate(self, batch: Batch, glove: Tensor) -> list[str]:
        def step(tokens: Tensor, state: State) -> tuple[Tensor, State]:
            return self.generator(self.decode(tokens, state)[:, -1]), state

        return self.vocabulary.decode(beam_search(step, self.encode(batch, glove), BEAMS, LONGEST))


def run(options: Options) -> Scores:
    train, test = load_splits(options, read_vatex, {"arrays": ARRAYS})
    tables = test.videos.store.tables
    if "vectors/labels" not in tables:
        raise StoreError(f"{options.store} has no label vectors: extract with --recipe vret")
    glove = torch.tensor(tables["vectors/labels"], device=options.device)
    model = build(
        VRET,
        options,
        region_size=test.size("objects/features"),
        label_size=glove.shape[1],
        words=commonest_words(row.targets[0] for row in train.rows) if train else [],
        width=options.width,
        text_encoder=options.text_encoder,
    )
    if train:
        fit(model, lambda batch: model.loss(batch, glove), train, options)
    written = predict(lambda batch: model.translate(batch, glove), test)
    scores = text_scores(written, [row.targets for row in test.rows])
    return report(options, scores, test.rows, written)


if __name__ == "__main__":
    main(run, parser(__doc__))
