"""Video Graph Transformer (Xiao et al., 2022): multiple-choice video QA, from NExT-QA's CSV."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .annotations import read_nextqa
from .layers import (
    FeatureInput,
    SelfAttention,
    masked_mean,
    masked_softmax,
    mlp,
    sinusoids,
)
from .options import Options, Scores, main, parser
from .samples import Batch, load_splits
from .text import TextEncoder
from .training import build, fit, predict, report

ARRAYS = ["objects/features", "objects/relative_boxes", "objects/valid", "appearance/features"]
REGIONS = 5
CLIP_LENGTH = 4
GRAPH_LAYERS = 2  # U


def locations(boxes: Tensor) -> Tensor:
    """(B, K, L, N, 5) relative boxes, centred, and how far each has moved in its clip: (..., 9).

    The paper has only the boxes, but attention is blind to the order of a clip's frames, so from
    those alone a movement to the left looks like one to the right.
    """
    corners, anchors = boxes[..., :4], boxes[:, :, :1, :, :4]
    sides = (anchors[..., 2:] - anchors[..., :2]).tile(2).clamp(min=1e-3)
    return torch.cat([2 * boxes - 1, torch.tanh(4 * (corners - anchors) / sides)], -1)


class DynamicGraphTransformer(nn.Module):
    """K clips of L frames of N objects to one vector a clip."""

    def __init__(self, region_size: int, frame_size: int, regions: int, width: int) -> None:
        super().__init__()
        self.appearance = FeatureInput(region_size, width)
        self.location = nn.Sequential(mlp(9, width, width), nn.LayerNorm(width))
        self.node_transformer = SelfAttention(width)
        self.subject = nn.Linear(width, width // 2)  # W_ak
        self.object = nn.Linear(width, width // 2)  # W_av
        self.edge_transformer = SelfAttention(regions**2, heads=regions)
        self.convolutions = nn.ModuleList(
            nn.Linear(width, width, bias=False) for _ in range(GRAPH_LAYERS)
        )
        self.importance = nn.Linear(width, 1)  # W_G
        self.frame = FeatureInput(frame_size, width)  # W_f
        self.merge = nn.Linear(2 * width, width)  # W_m

    def forward(self, regions: Tensor, boxes: Tensor, valid: Tensor, frames: Tensor) -> Tensor:
        """(B, K, L, N, D), (B, K, L, N, 5), (B, K, L, N) and (B, K, L, D') to (B, K, width)."""
        b, k, length, n = valid.shape
        # f_o = ELU(W_o [f_r; f_loc]), with W_o split into its two halves.
        nodes = F.elu(self.appearance(regions, valid) + self.location(locations(boxes)))

        # NTrans: each slot attends to itself through the clip. This is what needs linked slots.
        tracks = nodes.transpose(2, 3).flatten(0, 2)
        nodes = self.node_transformer(tracks).view(b, k, n, length, -1).transpose(2, 3)

        # R_t = softmax(W_ak F (W_av F)^T); ETrans treats a frame's whole matrix as one token.
        affinity = self.subject(nodes) @ self.object(nodes).mT / self.subject.out_features**0.5
        edges = masked_softmax(affinity, valid[..., None, :])
        edges = self.edge_transformer(edges.reshape(b * k, length, n * n)).view_as(edges)
        edges = masked_softmax(edges, valid[..., None, :])

        # F^(u) = ReLU((R' + I) F^(u-1) W^(u)), and a skip connection round all U layers.
        hidden = nodes
        for convolution in self.convolutions:
            hidden = F.relu(convolution(edges @ hidden + hidden))
        nodes = nodes + hidden

        # Objects to frames by attention, then frames to clips by the mean.
        alpha = masked_softmax(self.importance(nodes)[..., 0], valid)
        graphs = (alpha[..., None] * nodes).sum(-2)
        return F.elu(self.merge(torch.cat([self.frame(frames), graphs], -1))).mean(2)


class VGT(nn.Module):
    def __init__(
        self, region_size: int, frame_size: int, graph_size: int, width: int, text_encoder: str
    ) -> None:
        super().__init__()
        self.text = TextEncoder(text_encoder, width)
        # Unscaled dot products start far too sharp unless the text side starts small.
        nn.init.normal_(self.text.project.weight, std=0.01)
        self.graph = DynamicGraphTransformer(region_size, frame_size, graph_size, width)
        self.positions = nn.Parameter(sinusoids(512, width))
        self.global_transformer = SelfAttention(width)

    def forward(self, batch: Batch) -> Tensor:
        """The similarity of each video to each of its choices, (B, 5)."""
        arrays, present = [batch.video[name] for name in ARRAYS], batch.video["objects/valid_mask"]
        if batch.video["objects/valid"].ndim == 3:  # unlinked frames, which come without clips
            whole = present.shape[1] - present.shape[1] % CLIP_LENGTH
            arrays = [x[:, :whole].unflatten(1, (-1, CLIP_LENGTH)) for x in arrays]
            present = present[:, :whole:CLIP_LENGTH]
        clips = self.graph(*arrays)
        separator = self.text.tokenizer.sep_token
        pairs = [f"{row.text} {separator} {c}" for row in batch.rows for c in row.choices]
        words, mask = (x.unflatten(0, (len(clips), -1)) for x in self.text(pairs))

        # x^qv = x^v + sum_m beta_m x^q_m for each question-answer pair; then their maximum.
        beta = masked_softmax(clips[:, None] @ words.mT, mask[:, :, None])
        clips = (clips[:, None] + beta @ words).amax(1)

        clips = self.global_transformer(clips + self.positions[: clips.shape[1]], present)
        video = masked_mean(clips, present)  # f^qv
        return (masked_mean(words, mask) @ video[..., None])[..., 0]  # s = f^qv (F^A)^T

    def loss(self, batch: Batch) -> Tensor:
        scores = self(batch)
        right = [row.choices.index(row.targets[0]) for row in batch.rows]
        return F.cross_entropy(scores, torch.tensor(right, device=scores.device))

    def answer(self, batch: Batch) -> list[str]:
        best = self(batch).argmax(1).tolist()
        return [row.choices[choice] for row, choice in zip(batch.rows, best, strict=True)]


def run(options: Options, regions: int = REGIONS, unlinked: bool = False) -> Scores:
    layout = {"arrays": ARRAYS, "top": regions, "clips": not unlinked}
    train, test = load_splits(options, read_nextqa, layout)
    model = build(
        VGT,
        options,
        region_size=test.size("objects/features"),
        frame_size=test.size("appearance/features"),
        graph_size=regions,
        width=options.width,
        text_encoder=options.text_encoder,
    )
    if train:
        fit(model, model.loss, train, options)
    answers = predict(model.answer, test)
    right = sum(answer in row.targets for row, answer in zip(test.rows, answers, strict=True))
    return report(options, {"accuracy": 100 * right / len(test)}, test.rows, answers)


if __name__ == "__main__":
    command = parser(__doc__)
    command.add_argument("--regions", type=int, default=REGIONS, help="default %(default)s")
    command.add_argument("--unlinked", action="store_true", help="a control: slots by score")
    main(run, command)
