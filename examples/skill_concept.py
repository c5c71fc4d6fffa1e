"""Separating skills and concepts for VQA (Whitehead et al., 2021), from VQA v2's JSON."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .annotations import AnnotationError, read_vqa
from .layers import DROPOUT, HEADS, FeatureInput, masked_mean, mlp
from .options import Options, Scores, main, parser
from .references import Mention, concept_references, find_mentions, skill_references
from .samples import Batch, Samples, load_splits
from .text import TextEncoder
from .training import build, fit, predict, report

ANSWERS = 3129
LAYERS = 6
SEPARATION_RATE = 0.1  # p_sep: the share of steps that also take the two contrastive losses
SKILL_TEMPERATURE = 0.5


def vqa_accuracy(answer: str, given: Sequence[str]) -> float:
    """min(agreeing people / 3, 1), averaged over the ways of leaving one person out."""
    agreeing = given.count(answer)
    return sum(min((agreeing - (other == answer)) / 3, 1) for other in given) / max(len(given), 1)


class SkillConcept(nn.Module):
    """One transformer over the question's tokens, the first being [CLS], and the regions."""

    def __init__(
        self, region_size: int, answers: list[str], layers: int, width: int, text_encoder: str
    ) -> None:
        super().__init__()
        self.answers = answers
        self.answer_numbers = {answer: number for number, answer in enumerate(answers)}
        self.text = TextEncoder(text_encoder, width)
        self.regions = FeatureInput(region_size, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, HEADS, 4 * width, DROPOUT, batch_first=True)
            for _ in range(layers)
        )
        self.classify = mlp(width, 2 * width, len(answers))
        self.phi_g = nn.Linear(width, width)
        self.phi_s = mlp(width, width, width)

    def forward(self, texts: list[str], video: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The question's tokens after the transformer (B, M, width), and their mask."""
        words, mask = self.text(texts)
        # Valid slots come first, and most of the 100 are usually empty.
        slots = int(video["objects/valid"].sum(-1).max())
        valid = video["objects/valid"][:, 0, :slots]
        regions = self.regions(video["objects/features"][:, 0, :slots], valid)
        x = torch.cat([words, regions], 1)
        # [CLS] and the regions see everything. Words see the image only through [CLS].
        hidden = torch.zeros(x.shape[1], x.shape[1], dtype=torch.bool, device=x.device)
        hidden[1 : words.shape[1], words.shape[1] :] = True
        for layer in self.layers:
            x = layer(x, hidden, ~torch.cat([mask, valid], 1))
        return x[:, : words.shape[1]], mask

    def logits(self, batch: Batch) -> Tensor:
        return self.classify(self(batch.texts, batch.video)[0][:, 0])

    def vqa_loss(self, batch: Batch) -> Tensor:
        """Binary cross-entropy against each answer's accuracy, for questions that have answers."""
        logits = self.logits(batch)
        wanted = torch.zeros(logits.shape)
        for place, row in enumerate(batch.rows):
            for answer in self.answer_numbers.keys() & row.targets:
                wanted[place, self.answer_numbers[answer]] = vqa_accuracy(answer, row.targets)
        losses = F.binary_cross_entropy_with_logits(logits, wanted.to(logits), reduction="none")
        return losses[[bool(row.targets) for row in batch.rows]].sum() / len(logits)

    def answer(self, batch: Batch) -> list[str]:
        return [self.answers[best] for best in self.logits(batch).argmax(1).tolist()]


class Separation:
    """The grounding and skill-matching losses. Neither needs answers."""

    @torch.no_grad()
    def __init__(self, model: SkillConcept, samples: Samples, nouns: Sequence[str]) -> None:
        self.model, self.samples = model, samples
        self.rng = np.random.default_rng(samples.options.seed)
        self.mentions = find_mentions([row.text for row in samples.rows], nouns)
        if not self.mentions:
            raise AnnotationError("no training question names one of the store's object labels")
        means = [
            masked_mean(batch.video["objects/features"].float(), batch.video["objects/valid"])[:, 0]
            for batch in samples.batches(samples.one_per_video())
        ]
        masked = self._embed([self._masked(mention.row, [mention]) for mention in self.mentions])
        self.concepts = concept_references(
            self.mentions, masked, torch.cat(means), torch.tensor(samples.video_of)
        )
        self.groundable = (self.concepts[..., 0] >= 0).all(1).nonzero()[:, 0].numpy()
        if not len(self.groundable) or len(samples) < 5:
            raise AnnotationError("too few questions, or too few concepts, for reference sets")
        named = {row: list(group) for row, group in groupby(self.mentions, lambda m: m.row)}
        templates = [self._masked(row, named.get(row, [])) for row in range(len(samples))]
        self.skills = skill_references(self._embed(templates), self.rng)

    def _masked(self, row: int, mentions: list[Mention]) -> str:
        text = self.samples.rows[row].text
        for mention in reversed(mentions):
            text = (
                text[: mention.start] + self.model.text.tokenizer.mask_token + text[mention.end :]
            )
        return text

    def _embed(self, texts: list[str]) -> Tensor:
        blocks = (texts[start : start + 256] for start in range(0, len(texts), 256))
        return torch.cat([masked_mean(*self.model.text.hidden(block)) for block in blocks])

    def _draw(self, references: Tensor, count: int) -> list[int]:
        return self.rng.choice(references[references >= 0].numpy(), count, replace=False).tolist()

    def grounding_loss(self, count: int) -> Tensor:
        """L_g: a masked concept must pick out its own word among all its references' tokens."""
        groups = [
            [target, *(self._draw(references, 1)[0] for references in self.concepts[target])]
            for target in self.rng.choice(self.groundable, count)
        ]
        mentions = [self.mentions[number] for group in groups for number in group]
        batch = self.samples.batch(mention.row for mention in mentions)
        texts = batch.texts
        texts[::4] = [self._masked(mention.row, [mention]) for mention in mentions[::4]]
        tokens, mask = (x.unflatten(0, (count, 4)) for x in self.model(texts, batch.video))
        places = [
            self.model.text.position(t, m.start) for t, m in zip(texts, mentions, strict=True)
        ]
        h = self.model.phi_g(tokens)
        target = h[range(count), 0, places[::4]]
        similarity = (h[:, 1:].flatten(1, 2) @ target[..., None])[..., 0] / h.shape[-1] ** 0.5
        similarity = similarity.masked_fill(~mask[:, 1:].flatten(1), -torch.inf)
        return F.cross_entropy(similarity, torch.tensor(places[1::4], device=h.device))

    def skill_loss(self, rows: list[int]) -> Tensor:
        """L_s: a question must be nearer one that needs its skill than two that do not."""
        batch = self.samples.batch(
            number
            for row in rows
            for number in (
                row,
                *self._draw(self.skills[row, 0], 1),
                *self._draw(self.skills[row, 1], 2),
            )
        )
        pooled = masked_mean(*self.model(batch.texts, batch.video))
        h = F.normalize(self.model.phi_s(pooled), dim=-1).unflatten(0, (len(rows), 4))
        similarity = (h[:, 1:] * h[:, :1]).sum(-1) / SKILL_TEMPERATURE
        return -similarity.log_softmax(1)[:, 0].mean()

    def loss(self, batch: Batch) -> Tensor:
        loss = self.model.vqa_loss(batch)
        if self.rng.random() < SEPARATION_RATE:
            loss = loss + self.grounding_loss(len(batch.rows)) + self.skill_loss(batch.numbers)
        return loss


def run(options: Options, layers: int = LAYERS) -> Scores:
    layout = {"arrays": ["objects/features", "objects/valid"]}
    train, test = load_splits(options, read_vqa, layout)
    counts = Counter(answer for row in (train.rows if train else []) for answer in row.targets)
    if train and not counts:
        raise AnnotationError("--train needs an annotations file as well as a questions file")
    model = build(
        SkillConcept,
        options,
        region_size=test.size("objects/features"),
        answers=[answer for answer, _ in counts.most_common(ANSWERS)],
        layers=layers,
        width=options.width,
        text_encoder=options.text_encoder,
    )
    if train:
        fit(
            model,
            Separation(model, train, train.videos.store.labels).loss,
            train,
            options,
        )
    answers = predict(model.answer, test)
    pairs = zip(answers, test.rows, strict=True)
    marks = [vqa_accuracy(answer, row.targets) for answer, row in pairs if row.targets]
    scores = {"accuracy": 100 * sum(marks) / len(marks)} if marks else {}
    return report(options, scores, test.rows, answers)


if __name__ == "__main__":
    command = parser(__doc__)
    command.add_argument("--layers", type=int, default=LAYERS, help="default %(default)s")
    main(run, command)
