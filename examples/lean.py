"""LEAN (Li et al., 2024): text-video retrieval with multi-modal hypergraphs, from MSR-VTT's CSV."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .annotations import read_msrvtt
from .layers import FeatureInput, masked_mean, masked_softmax, mlp
from .options import Options, Scores, main, parser
from .samples import Batch, Samples, load_splits
from .text import TextEncoder
from .training import build, fit, report

KEYFRAMES = "keyframes/features"
LAYERS = 2
KL_WEIGHT = 1e-3  # lambda_v; lambda_t2v and lambda_v2t are 1/2

Nodes = tuple[Tensor, Tensor]  # (B, n, width) and its mask (B, n)


def incidence(words: Tensor, visual: Tensor) -> Tensor:
    """Which nodes each hyperedge joins, H^T: (P, 3 + n, n + 1 + m).

    The masks are of n word nodes (P, n), and of the video node and m keyframes (P, 1 + m). The
    hyperedges are the global one, the text's, the video's with its first three keyframes, and one
    for each word with all the visual nodes.
    """
    n = words.shape[1]
    present = torch.cat([words, visual], 1)
    node = torch.arange(present.shape[1], device=words.device)
    own = torch.stack([node >= 0, node < n, (node >= n) & (node < n + 4)])
    cross = (node == node[:n, None]) | (node >= n)
    return (
        torch.cat([own.expand(len(words), -1, -1), cross & words[..., None]], 1) & present[:, None]
    )


def _mean_over(members: Tensor, values: Tensor) -> Tensor:
    return members @ values / members.sum(-1, keepdim=True).clamp(min=1e-6)


class HypergraphAttention(nn.Module):
    """Nodes to hyperedges, a weight for each hyperedge, and back to nodes."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.edge = nn.Linear(3 * width, width)
        self.kind = nn.Embedding(4, width)  # global, text, visual and cross-modal
        self.agreement = nn.Linear(width, width)  # MLP_e
        self.own = nn.Linear(width, width)  # W_X
        self.neighbours = nn.Linear(width, width)  # W_N
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
        """Nodes (P, nodes, width) and H^T, to new nodes and hyperedge weights (P, edges)."""
        n = members.shape[1] - 3
        text = _mean_over(members[..., :n], x[:, :n])
        visual = _mean_over(members[..., n:], x[:, n:])
        kinds = self.kind(torch.arange(n + 3, device=x.device).clamp(max=3))
        edges = F.relu(self.edge(torch.cat([text, visual, text * visual], -1)) + kinds)
        # The mean similarity of a hyperedge's pairs of nodes is the square of their mean.
        similarity = _mean_over(members, self.agreement(x).tanh()).square().mean(-1)
        alpha = masked_softmax(similarity, members.any(-1))
        messages = _mean_over(members.mT * alpha[:, None], edges)
        return self.norm(x + F.relu(self.own(x) + self.neighbours(messages))), alpha


class Variational(nn.Module):
    """mu and log sigma are each A ReLU(A X W_0) W, with W_0 shared."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.shared = nn.Linear(width, width, bias=False)
        self.gaussian = nn.Linear(width, 2 * width)

    def forward(self, x: Tensor, members: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Z, sampled in training and the mean otherwise, and each node's KL from N(0, I)."""
        # A = D_v^-1/2 H W D_e^-1 H^T D_v^-1/2
        weighted = members.mT * weights[:, None]
        scale = weighted.sum(-1, keepdim=True).clamp(min=1e-6).rsqrt()
        a = scale * (weighted @ (members / members.sum(-1, keepdim=True).clamp(min=1))) * scale.mT
        mu, log_sigma = self.gaussian(a @ F.relu(a @ self.shared(x))).chunk(2, -1)
        z = mu + log_sigma.exp() * torch.randn_like(mu) if self.training else mu
        return z, 0.5 * (mu**2 + (2 * log_sigma).exp() - 1 - 2 * log_sigma).mean(-1, keepdim=True)


class LEAN(nn.Module):
    def __init__(self, frame_size: int, width: int, text_encoder: str) -> None:
        super().__init__()
        self.text = TextEncoder(text_encoder, width)
        self.frames = FeatureInput(frame_size, width)
        self.layers = nn.ModuleList(HypergraphAttention(width) for _ in range(LAYERS))
        self.variational = Variational(width)
        self.importance = nn.Linear(width, 1)
        self.classify = mlp(width, width, 1)

    def visual_nodes(self, batch: Batch) -> Nodes:
        """The video node, which is the mean of the keyframes, and then the keyframes."""
        mask = batch.video[KEYFRAMES + "_mask"]
        frames = self.frames(batch.video[KEYFRAMES], mask)
        nodes = torch.cat([masked_mean(frames, mask)[:, None], frames], 1)
        return nodes, F.pad(mask, (1, 0), value=True)

    def forward(self, texts: Nodes, videos: Nodes) -> tuple[Tensor, Tensor]:
        """Score the hypergraph of every text with every video: (texts, videos), and the mean KL."""
        shape = len(texts[0]), len(videos[0])
        words, word_mask = (part.repeat_interleave(shape[1], 0) for part in texts)
        visual, visual_mask = (torch.cat([part] * shape[0]) for part in videos)
        x, mask = torch.cat([words, visual], 1), torch.cat([word_mask, visual_mask], 1)
        members = incidence(word_mask, visual_mask).float()
        for layer in self.layers:
            x, weights = layer(x, members)
        z, kl = self.variational(x, members, weights)
        alpha = masked_softmax(self.importance(z)[..., 0], mask)
        scores = self.classify((alpha[..., None] * z).sum(1))
        return scores.view(shape), masked_mean(kl, mask).mean()

    def loss(self, batch: Batch) -> Tensor:
        scores, kl = self(self.text(batch.texts), self.visual_nodes(batch))
        # A batch may hold two captions of one video, and neither is a negative for the other.
        same = [[a.video == b.video for b in batch.rows] for a in batch.rows]
        right = F.normalize(scores.new_tensor(same), p=1)
        retrieval = F.cross_entropy(scores, right) + F.cross_entropy(scores.T, right)
        return retrieval / 2 + KL_WEIGHT * kl


@torch.no_grad()
def score_all(model: LEAN, samples: Samples) -> Tensor:
    """(rows, videos), computed a batch of texts by a batch of videos at a time."""
    videos = [model.visual_nodes(batch) for batch in samples.batches(samples.one_per_video())]
    texts, size = [row.text for row in samples.rows], samples.options.batch_size
    blocks = (model.text(texts[start : start + size]) for start in range(0, len(texts), size))
    return torch.cat([torch.cat([model(t, v)[0].cpu() for v in videos], 1) for t in blocks])


def recall(scores: Tensor, right: Tensor) -> Scores:
    """R@k and the median rank of each row's best right column. A tie counts against the model."""
    best = scores.masked_fill(~right, -torch.inf).amax(1, keepdim=True)
    ranks = 1 + ((scores >= best) & ~right).sum(1).double()
    found = {f"R@{k}": 100 * (ranks <= k).double().mean().item() for k in (1, 5, 10)}
    return found | {"median rank": ranks.quantile(0.5).item()}


def run(options: Options) -> Scores:
    train, test = load_splits(options, read_msrvtt, {"arrays": [KEYFRAMES]})
    model = build(
        LEAN,
        options,
        frame_size=test.size(KEYFRAMES),
        width=options.width,
        text_encoder=options.text_encoder,
    )
    if train:
        fit(model, model.loss, train, options)
    matrix = score_all(model, test)
    right = torch.tensor(test.video_of)[:, None] == torch.arange(len(test.names))
    ways = {"text-to-video": recall(matrix, right), "video-to-text": recall(matrix.T, right.T)}
    scores = {f"{way} {name}": v for way, found in ways.items() for name, v in found.items()}
    return report(options, scores, test.rows, [test.names[i] for i in matrix.argmax(1).tolist()])


if __name__ == "__main__":
    main(run, parser(__doc__))
