import numpy as np
import pytest
import torch
from torch.nn import functional as F

from examples import references
from examples.references import Mention, concept_references, find_mentions, skill_references


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(references, "BLOCK", 37)


def test_mentions_are_whole_words_and_prefer_the_longer_name():
    found = find_mentions(["Two Buses by a hot dog", "a dogma"], ["bus", "dog", "hot dog"])
    assert found == [Mention(0, "bus", 4, 9), Mention(0, "hot dog", 15, 22)]


@pytest.mark.parametrize("seed", range(3))
def test_concept_sets_equal_those_from_the_all_pairs_matrix(seed):
    torch.manual_seed(seed)
    # Two mentions a question, and one concept too rare to fill its positives.
    concepts = [*torch.randint(4, (195,)).tolist(), *[9] * 5]
    mentions = [Mention(n // 2, str(concept), 0, 1) for n, concept in enumerate(concepts)]
    q, images, image_of = torch.randn(200, 8), torch.randn(30, 6), torch.randint(30, (100,))
    found = concept_references(mentions, q, images, image_of)
    v = images[image_of].repeat_interleave(2, 0)
    text, image = (F.cosine_similarity(x[:, None], x, dim=-1) for x in (q, v))
    for number, mention in enumerate(mentions):
        same = [n for n, m in enumerate(mentions) if m.concept == mention.concept]
        naming = {mentions[n].row for n in same}
        positives = [n for n in same if mentions[n].row != mention.row]
        negatives = [n for n, m in enumerate(mentions) if m.row not in naming]
        sets = (0.6, -1, positives), (0.7, 1, negatives), (0.3, 1, negatives)
        for chosen, (beta, sign, pool) in zip(found[number].tolist(), sets, strict=True):
            xi = (sign * (beta * text[number] + (1 - beta) * image[number])).tolist()
            assert set(chosen) - {-1} == set(sorted(pool, key=xi.__getitem__)[-20:])


@pytest.mark.parametrize(("rows", "count"), [(9, 4), (450, 200)])
def test_skill_negatives_are_distinct_and_never_positives(rows, count):
    torch.manual_seed(0)
    q = F.normalize(torch.randn(rows, 8))
    found = skill_references(q, np.random.default_rng(0))
    nearest = (q @ q.T).topk(count + 1).indices[:, 1:]
    assert torch.equal(found[:, 0].sort().values, nearest.sort().values.int())
    for row, both in enumerate(found.flatten(1).tolist()):
        assert len(set(both) & (set(range(rows)) - {row})) == 2 * count
