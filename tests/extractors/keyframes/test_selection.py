import numpy as np
import pytest

from vidgraph.extractors.keyframes.candidates import Candidates
from vidgraph.extractors.keyframes.selection import select


def video(contents, shots, seconds=1.0, seed=0):
    """Candidates whose features and looks are nearly equal where their `contents` are."""
    rng = np.random.default_rng(seed)
    contents = np.asarray(contents)
    features = rng.normal(size=(contents.max() + 1, 128))[contents]
    features += rng.normal(0, 0.02, features.shape)
    candidates = Candidates(
        np.arange(len(contents)),
        np.asarray(shots),
        np.broadcast_to(seconds, contents.shape),
        (20 * features).astype(np.float32),
    )
    return candidates, features


def test_shot_takes_the_typical_frame_of_each():
    contents = np.array([0, 1, 1, 1, 2, 3, 3, 4])
    chosen = select(*video(contents, [0] * 5 + [1] * 3), ["shot"], None)
    assert contents[chosen].tolist() == [1, 3]


def test_change_takes_the_first_frame_of_new_content():
    chosen = select(*video([0, 0, 1, 1, 1, 2, 0, 0], [0] * 8), ["change"], None)
    assert chosen.tolist() == [0, 2, 5]


def test_coverage_spends_its_budget_on_what_lasts():
    candidates = video([0, 1, 2, 3], [0] * 4, seconds=[1, 9, 2, 5])
    assert select(*candidates, ["coverage"], 2).tolist() == [1, 3]


def test_without_a_budget_a_glimpse_is_not_worth_a_keyframe():
    candidates = video([0, 1, 2], [0] * 3, seconds=[3, 0.1, 2])
    assert select(*candidates, ["coverage"], None).tolist() == [0, 2]


def test_methods_combine():
    contents = np.array([0, 1, 1, 1, 2])
    chosen = select(*video(contents, [0] * 5, seconds=0.1), ["shot", "change"], None)
    assert contents[chosen].tolist() == [0, 1, 2]


@pytest.mark.parametrize("seed", range(30))
def test_the_budget_holds_shots_are_covered_and_nothing_repeats(seed):
    rng = np.random.default_rng(seed)
    count, budget = rng.integers(1, 60), int(rng.integers(1, 20))
    shots = np.sort(rng.integers(0, 8, count))
    contents = 4 * shots + rng.integers(0, 4, count)
    methods = [["coverage"], ["shot", "coverage"], ["shot", "change", "coverage"]][seed % 3]
    chosen = select(*video(contents, shots, rng.uniform(0.1, 3, count), seed), methods, budget)
    assert len(chosen) == len(set(contents[chosen])) == min(budget, len(set(contents)))
    assert len(set(shots[chosen])) == min(budget, len(set(shots)))


@pytest.mark.parametrize("method", ["shot", "change", "coverage"])
def test_featureless_frames_give_one_keyframe(method):
    candidates, features = video([0, 0, 0], [0, 0, 0])
    assert len(select(candidates, 0 * features, [method], 4)) == 1


def test_more_candidates_than_are_compared_at_once():
    contents = np.arange(1500) // 5
    chosen = select(*video(contents, contents // 10), ["coverage"], 1000)
    assert contents[chosen].tolist() == list(range(300))
