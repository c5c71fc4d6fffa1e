"""One-stage Video Paragraphing (Song et al., 2021), from ActivityNet Captions' JSON."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .annotations import read_activitynet
from .generation import (
    PAD,
    State,
    Vocabulary,
    beam_search,
    commonest_words,
    next_word_loss,
    text_scores,
)
from .layers import HEADS, FeatureInput, SelfAttention, masked_mean, mlp, sinusoids, with_positions
from .options import Options, Scores, main, parser
from .samples import Batch, load_splits
from .text import TextEncoder
from .training import build, fit, predict, report

STREAMS = ["appearance/features", "motion/features"]
LAYERS = 3
LONGEST = 150  # rows of a video, and words of a paragraph
DELTA = 0.5  # the share of rows that are keyframes
LOSS_WEIGHT = 0.5  # of the reconstruction loss and of the sparsity loss
MARGIN = 0.2
HISTORY = 0.8  # how much of the attention history each word keeps


def video_rows(batch: Batch) -> tuple[Tensor, Tensor]:
    """Both streams side by side (B, L, D) and their mask, long videos thinned to 150 rows."""
    rows = torch.cat([batch.video[name] for name in STREAMS], -1)
    counts = batch.video["appearance/features_mask"].sum(1, keepdim=True)
    places = torch.arange(min(rows.shape[1], LONGEST), device=rows.device)
    chosen = places * counts.clamp(min=LONGEST) // LONGEST
    return rows.take_along_dim(chosen[..., None], 1), places < counts


class JointEmbedding(nn.Module):
    """The GRU that judges reconstruction. It first learns to match videos with paragraphs."""

    def __init__(self, row_size: int, width: int, text_encoder: str) -> None:
        super().__init__()
        self.rows = FeatureInput(row_size, width)
        self.gru = nn.GRU(width, width, batch_first=True)
        self.text = TextEncoder(text_encoder, width)

    def embed(self, rows: Tensor, mask: Tensor) -> Tensor:
        # cuDNN gives no gradient through a GRU in evaluation mode, and this one has no dropout.
        self.gru.train()
        return F.normalize(masked_mean(self.gru(rows)[0], mask), dim=-1)

    def loss(self, batch: Batch) -> Tensor:
        """The triplet loss with the batch's hardest negative and with all of them, both ways."""
        rows, mask = video_rows(batch)
        paragraphs = F.normalize(masked_mean(*self.text(batch.texts)), dim=-1)
        similarity = self.embed(self.rows(rows, mask), mask) @ paragraphs.T
        right = similarity.diagonal()
        wrong = similarity - 3 * torch.eye(len(right), device=right.device)
        hinges = F.relu(MARGIN + torch.stack([wrong, wrong.T]) - right)
        # Hard negatives alone collapse every embedding to one point before it has learnt anything.
        return hinges.amax(1).mean() + hinges.sum(1).mean()

    def reconstruction(self, rows: Tensor, mask: Tensor, gates: Tensor) -> Tensor:
        """|| GRU(X^0 s^N) - GRU(X^0) ||_2"""
        rows = self.rows(rows, mask)
        difference = self.embed(rows * gates[..., None], mask) - self.embed(rows, mask)
        return difference.norm(dim=-1).mean()


class KeyframeEncoder(nn.Module):
    def __init__(self, row_size: int, width: int) -> None:
        super().__init__()
        self.rows = FeatureInput(row_size, width)
        self.attention = nn.ModuleList(SelfAttention(width) for _ in range(LAYERS))
        self.gates = nn.ModuleList(mlp(width, width, 1) for _ in range(LAYERS))

    def forward(self, rows: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """V^enc (B, L, width) and the last layer's gates s^N (B, L)."""
        v = with_positions(self.rows(rows, mask))
        for attention, gate in zip(self.attention, self.gates, strict=True):
            x = attention(v, mask)
            s = gate(x).sigmoid()
            v = s * x
        return v, s[..., 0]


class DecoderLayer(nn.Module):
    """A transformer decoder layer for one word, which also tells where it looked."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_words = nn.MultiheadAttention(width, HEADS, batch_first=True)
        self.to_memory = nn.MultiheadAttention(width, HEADS, batch_first=True)
        self.feed_forward = mlp(width, 4 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))

    def forward(self, words: Tensor, memory: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The last of (B, t, width) words as (B, 1, width), and its attention (B, 1, L)."""
        h = words[:, -1:]
        h = self.norms[0](h + self.to_words(h, words, words, need_weights=False)[0])
        seen, alpha = self.to_memory(h, memory, memory, key_padding_mask=~mask)
        h = self.norms[1](h + seen)
        return self.norms[2](h + self.feed_forward(h)), alpha


class MemoryDecoder(nn.Module):
    """Attends to a memory M_t that reveals the video gradually and forgets what was described."""

    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, width, PAD)
        self.layers = nn.ModuleList(DecoderLayer(width) for _ in range(LAYERS))
        self.logits = nn.Linear(width, words)
        self.gates = mlp(width, width, 2)  # g^add and g^erase
        self.needed = mlp(2 * width, width, 1)  # p^add
        self.described = mlp(2 * width, width, 1)  # p^erase

    def start(self, video: Tensor, mask: Tensor) -> State:
        """M_0 = u_0 V^enc, where the exposure u_0 falls off over the first third of the video."""
        place = (mask.cumsum(1) - 1) / mask.sum(1, keepdim=True)
        exposure = torch.exp(-0.5 * (3 * place) ** 2)[..., None]
        state = {"video": video, "mask": mask, "exposure": exposure, "memory": exposure * video}
        inputs = {f"inputs{number}": video[:, :0] for number in range(LAYERS)}
        return state | inputs | {"history": torch.zeros_like(exposure)}

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        state = dict(state)
        video, memory, u = state["video"], state["memory"], state["exposure"]
        h = self.embedding(tokens[:, -1:])
        h = h + sinusoids(tokens.shape[1], h.shape[-1])[-1].to(h)
        for number, layer in enumerate(self.layers):
            words = state[f"inputs{number}"] = torch.cat([state[f"inputs{number}"], h], 1)
            h, alpha = layer(words, memory, state["mask"])
        add, erase = self.gates(h).sigmoid().chunk(2, -1)
        beside = h.expand_as(video)

        # m^ = m + g^add (1 - u) p^add v, and u grows by as much as was added.
        added = add * (1 - u) * self.needed(torch.cat([video, beside], -1)).sigmoid()
        memory = memory + added * video
        # m' = m^ (1 - g^erase alpha~ p^erase), with alpha~ the recent words' attention.
        history = HISTORY * state["history"] + (1 - HISTORY) * alpha.mT
        erased = erase * history * self.described(torch.cat([memory, beside], -1)).sigmoid()
        state |= {"memory": memory * (1 - erased), "exposure": u + added, "history": history}
        return self.logits(h[:, 0]), state


class OVP(nn.Module):
    def __init__(self, row_size: int, words: list[str], width: int, text_encoder: str) -> None:
        super().__init__()
        self.vocabulary = Vocabulary(words)
        self.judge = JointEmbedding(row_size, width, text_encoder)
        self.encoder = KeyframeEncoder(row_size, width)
        self.decoder = MemoryDecoder(len(self.vocabulary), width)

    def loss(self, batch: Batch) -> Tensor:
        rows, mask = video_rows(batch)
        video, gates = self.encoder(rows, mask)
        tokens = self.vocabulary.encode(batch.texts, LONGEST).to(video.device)
        state = self.decoder.start(video, mask)
        logits = []
        for known in range(1, tokens.shape[1]):
            word, state = self.decoder.step(tokens[:, :known], state)
            logits.append(word)
        sparsity = (masked_mean(gates[..., None], mask) - DELTA).abs().mean()
        selection = self.judge.reconstruction(rows, mask, gates) + sparsity
        return next_word_loss(torch.stack(logits, 1), tokens) + LOSS_WEIGHT * selection

    def describe(self, batch: Batch, share: float = DELTA) -> list[str]:
        """Training weighs rows by their gates; here only the best `share` of them is kept."""
        rows, mask = video_rows(batch)
        video, gates = self.encoder(rows, mask)
        rank = gates.masked_fill(~mask, -1).argsort(descending=True).argsort()
        keyframes = rank < share * mask.sum(1, keepdim=True)
        state = self.decoder.start(video, mask) | {"mask": keyframes}
        return self.vocabulary.decode(beam_search(self.decoder.step, state, 1, LONGEST))


def run(options: Options) -> Scores:
    train, test = load_splits(options, read_activitynet, {"arrays": STREAMS})
    model = build(
        OVP,
        options,
        row_size=sum(map(test.size, STREAMS)),
        words=commonest_words(row.text for row in train.rows) if train else [],
        width=options.width,
        text_encoder=options.text_encoder,
    )
    if train:
        fit(model, model.judge.loss, train, replace(options, steps=options.steps // 4 + 1))
        model.judge.requires_grad_(False)
        fit(model, model.loss, train, options)
    # val_1.json and val_2.json describe the same videos: given both, each is a reference.
    references: dict[str, list[str]] = {}
    for row in test.rows:
        references.setdefault(row.video, []).append(row.text)
    videos = test.one_per_video()
    rows = [test.rows[number] for number in videos]
    written = predict(model.describe, test, videos)
    wanted = [references[row.video] for row in rows]
    # Decoding from every row as well shows what choosing keyframes costs.
    from_all = text_scores(predict(partial(model.describe, share=1), test, videos), wanted)
    scores = text_scores(written, wanted) | {
        f"{name} (all rows)": v for name, v in from_all.items()
    }
    return report(options, scores, rows, written)


if __name__ == "__main__":
    main(run, parser(__doc__))
