import numpy as np
import pytest
import torch

from vidgraph.extractors.objects.boxes import iou
from vidgraph.extractors.objects.detectors.base import Candidates
from vidgraph.extractors.objects.selection import Selection
from vidgraph.extractors.objects.suppression import fill_slots


def chosen(selection, found):
    """Beside another frame, which must make no difference."""
    table = torch.tensor(np.array([found, found * [2, 1, 2, 1, 0.5, 1]], found.dtype))
    guesses = Candidates(table[..., :4], table[..., 4], table[..., 5].long())
    slots = fill_slots(guesses, selection)[0].numpy()
    return slots[slots[:, 6] > 0, :6]


def rows(*values):
    return np.array(values, np.float32)


def apart(scores):
    return rows(*([20 * i, 0, 20 * i + 10, 10, score, 1] for i, score in enumerate(scores)))


@pytest.mark.parametrize(
    ("second", "kept"),
    [
        ([0, 0, 100, 85, 0.8, 1], 1),  # the same thing again
        ([0, 0, 100, 97, 0.8, 2], 1),  # the same thing under another name
        ([0, 0, 100, 85, 0.2, 2], 1),  # a doubtful second guess
        ([0, 0, 100, 85, 0.8, 2], 2),  # a rider and the ridden
        ([0, 0, 100, 75, 0.8, 1], 2),  # one person in front of another
        ([200, 0, 200, 60, 0.8, 1], 1),  # no area
        ([200, 0, 300, 60, -1, 1], 1),  # padding
    ],
)
def test_what_counts_as_a_second_thing(second, kept):
    assert len(chosen(Selection(5), rows([0, 0, 100, 100, 0.9, 1], second))) == kept


def test_an_overlap_of_one_removes_nothing():
    assert len(chosen(Selection(5, overlap=1), rows(*[[0.1, 0.3, 7, 9, 0.9, 1]] * 3))) == 3


@pytest.mark.parametrize(("threshold", "kept"), [(0.05, 4), (0.5, 3), (0.95, 2)])
def test_a_threshold_between_a_least_and_a_greatest_count(threshold, kept):
    found = apart([0.9, 0.7, 0.5, 0.3, 0.1])
    assert (chosen(Selection(4, threshold, least=2), found) == found[:kept]).all()


@pytest.mark.parametrize("seed", range(10))
def test_every_dropped_box_repeats_a_better_kept_one(seed):
    rng = np.random.default_rng(seed)
    corners, scores = rng.uniform(0, 15, (80, 2)), np.sort(rng.random(80))[::-1]
    found = np.c_[corners, corners + rng.uniform(20, 30, (80, 2)), scores, np.ones(80)]
    kept = chosen(Selection(80), found)
    overlaps = iou(found[:, None, :4], kept[None, :, :4])
    repeats = ((overlaps > 0.8) & (kept[:, 4] > found[:, None, 4])).any(1)
    assert repeats.any()
    assert (found[~repeats] == kept).all()


def test_given_boxes_are_ranked_and_never_merged():
    given = rows([0, 0, 9, 9, -0.3], [0, 0, 9, 9, 2.5], [0, 0, 9, 9, 2.5], [0, 0, 9, 9, -0.4])
    assert (Selection(3).of_given(given) == given[[1, 2, 0]]).all()
    with pytest.raises(ValueError, match="4 boxes for 1 slots"):
        Selection(1).of_given(given)


def test_a_value_that_is_not_finite_shows_even_if_its_box_is_not_chosen():
    found = apart([0.9, 0.7, np.nan])
    assert np.isnan(chosen(Selection(1, threshold=0.95), found)[0, 4])
