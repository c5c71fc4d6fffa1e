from itertools import permutations

import numpy as np
import pytest

from vidgraph.extractors.tracking.assignment import match


def test_greedy_takes_the_best_pair_first_and_optimal_the_best_sum():
    scores = np.array([[1.0, 0.9], [0.8, 0.0]])
    assert dict(zip(*match(scores, "greedy"), strict=True)) == {0: 0, 1: 1}
    assert dict(zip(*match(scores, "optimal"), strict=True)) == {0: 1, 1: 0}


def test_optimal_equals_a_search_of_all_matchings_when_weak_pairs_are_dropped():
    for scores in np.random.default_rng(0).normal(size=(50, 4, 4)):
        best = max(scores[range(4), order].clip(min=0).sum() for order in permutations(range(4)))
        assert scores[match(scores, "optimal", least=0)].sum() == pytest.approx(best)


@pytest.mark.parametrize("how", ["greedy", "optimal"])
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (2, 5), (5, 2), (4, 4)])
def test_matching_is_one_to_one_even_among_ties(how, shape):
    rows, columns = match(np.ones(shape), how)
    assert len(set(rows)) == len(set(columns)) == min(shape)
