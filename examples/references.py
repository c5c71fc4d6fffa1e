"""Skill-Concept VQA's reference sets, mined before training.

VQA v2 has 444,000 training questions, so their similarities are only ever held a block at a time.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

CONCEPTS = 400
CONCEPT_REFERENCES = 20  # positives, and negatives of each of two kinds
SKILL_REFERENCES = 200
BLOCK = 2048


class Mention(NamedTuple):
    """`texts[row][start:end]` names the concept."""

    row: int
    concept: str
    start: int
    end: int


def find_mentions(texts: Sequence[str], nouns: Iterable[str]) -> list[Mention]:
    """Where the 400 commonest of the nouns occur, singular or plural, in order of appearance."""
    names = "|".join(map(re.escape, sorted(nouns, key=len, reverse=True)))
    pattern = re.compile(rf"\b({names})(?:e?s)?\b", re.IGNORECASE)
    found = [
        Mention(row, match[1].lower(), *match.span())
        for row, text in enumerate(texts)
        for match in pattern.finditer(text)
    ]
    common = dict(Counter(mention.concept for mention in found).most_common(CONCEPTS))
    return [mention for mention in found if mention.concept in common]


def best_in_blocks(
    score: Callable[[Tensor, Tensor], Tensor], queries: Tensor, candidates: Tensor, count: int
) -> Tensor:
    """For each query the `count` candidates that score highest, best first: (Q, count) int32.

    Queries and candidates are indices, and `score` gives a matrix for a block of each. A pair that
    scores -inf is not allowed; -1 fills the places that are left.
    """
    found = []
    for rows in queries.split(BLOCK):
        scores = torch.full((len(rows), count), -torch.inf, device=rows.device)
        chosen = torch.full_like(scores, -1, dtype=torch.long)
        for columns in candidates.split(BLOCK):
            scores, best = torch.cat([scores, score(rows, columns)], 1).topk(count)
            chosen = torch.cat([chosen, columns.expand(len(rows), -1)], 1).gather(1, best)
        found.append(chosen.masked_fill(scores == -torch.inf, -1).int())
    return torch.cat(found)


def concept_references(
    mentions: Sequence[Mention], questions: Tensor, images: Tensor, image_of: Tensor
) -> Tensor:
    """(mentions, 3, 20) indices of mentions, -1 where there are too few.

    Positives name the same concept in the least similar contexts. Negatives come from questions
    that do not name it, with the most similar text (second set) and image (third set).
    `questions` (mentions, D) embeds each question with that mention masked, `images` is (I, D),
    and `image_of` (rows,) indexes it.
    """
    device = questions.device
    q, v = F.normalize(questions, dim=1), F.normalize(images, dim=1)
    row = torch.tensor([mention.row for mention in mentions], device=device)
    image = image_of.to(device)[row]

    def context(beta: float, sign: int) -> Callable[[Tensor, Tensor], Tensor]:
        def score(a: Tensor, b: Tensor) -> Tensor:
            xi = beta * q[a] @ q[b].T + (1 - beta) * v[image[a]] @ v[image[b]].T
            return (sign * xi).masked_fill(row[a, None] == row[b], -torch.inf)

        return score

    by_concept: dict[str, list[int]] = {}
    for number, mention in enumerate(mentions):
        by_concept.setdefault(mention.concept, []).append(number)
    references = torch.empty(len(mentions), 3, CONCEPT_REFERENCES, dtype=torch.int32, device=device)
    for numbers in by_concept.values():
        same = torch.tensor(numbers, device=device)
        others = (~torch.isin(row, row[same])).nonzero()[:, 0]
        sets = (context(0.6, -1), same), (context(0.7, 1), others), (context(0.3, 1), others)
        references[same] = torch.stack(
            [best_in_blocks(score, same, pool, CONCEPT_REFERENCES) for score, pool in sets], 1
        )
    return references.cpu()


def skill_references(questions: Tensor, rng: np.random.Generator) -> Tensor:
    """(rows, 2, 200): the questions most like each, and a random draw from the rest.

    `questions` (rows, D) embeds each question with all its concepts masked. With fewer than 401
    rows the two sets shrink equally.
    """
    q = F.normalize(questions, dim=1)
    count = min(SKILL_REFERENCES, (len(q) - 1) // 2)
    rows = torch.arange(len(q), device=q.device)
    positives = best_in_blocks(
        lambda a, b: (q[a] @ q[b].T).masked_fill(a[:, None] == b, -torch.inf), rows, rows, count
    ).cpu()
    negatives = np.empty((len(q), count), np.int32)
    for row, similar in enumerate(positives.numpy()):
        # Draw ranks among the allowed rows, then step over the rows that are not allowed.
        taken = np.sort(np.append(similar, row))
        ranks = rng.choice(len(q) - len(taken), count, replace=False)
        negatives[row] = ranks + np.searchsorted(taken - np.arange(len(taken)), ranks, "right")
    return torch.stack([positives, torch.from_numpy(negatives)], 1)
