"""What the tracks stage makes of the check's verdicts."""

import numpy as np
import pytest

from support.scenes import ids_of, linked, moving, scene

LABELS = ["person", "dog", "bird", "horse", "chair", "red kayak", "aeroplane", "object"]
NAMES = {"labels": LABELS}


def checked(things, score=0.99, frames=6, apart=200):
    """A scene of (label, the checker's score, its favourite label, that one's score) things."""
    paths = [moving([apart * i, 0, apart * i + 90, 90], [2, 0], frames) for i in range(len(things))]
    arrays = scene(paths, labels=[LABELS.index(thing[0]) for thing in things], scores=score)
    rows = np.array([(own, LABELS.index(best), high) for _, own, best, high in things])
    own, best, high = np.moveaxis(rows[arrays["who"]], -1, 0)
    return arrays | {"check/scores": own, "check/best_labels": best, "check/best_scores": high}


def outcome(arrays, vocabulary=NAMES, **settings):
    """Each thing's label, or None if it is not tracked."""
    tracks = linked(arrays, vocabulary, **settings)
    ids = [ids_of(arrays, tracks["ids"], who)[0] for who in range(arrays["who"].max() + 1)]
    assert sorted(i for i in ids if i >= 0) == list(range(len(tracks["scores"])))
    return [LABELS[tracks["labels"][i]] if i >= 0 else None for i in ids]


def test_what_the_pixels_do_not_bear_out_is_dropped_and_the_slots_stay():
    arrays = checked([("aeroplane", 0, "person", 0.1), ("dog", 0.8, "dog", 0.8)])
    assert outcome(arrays) == [None, "dog"]
    assert outcome(arrays, min_confidence=0) == ["aeroplane", "dog"]
    plain = {name: array for name, array in arrays.items() if not name.startswith("check")}
    assert outcome(plain) == ["aeroplane", "dog"]
    np.testing.assert_array_equal(linked(arrays, NAMES)["slots"], linked(plain, NAMES)["slots"])


def test_a_cockatoo_is_relabelled_but_a_rider_is_no_horse():
    assert outcome(checked([("dog", 0, "bird", 0.95)])) == ["bird"]
    riding = [("person", 0, "horse", 0.95), ("horse", 0.95, "horse", 0.95)]
    assert outcome(checked(riding, 0.96, apart=60)) == ["person", "horse"]
    assert outcome(checked(riding, 0.94)) == ["horse", "horse"]


def test_a_label_that_the_checker_cannot_judge_stays():
    assert outcome(checked([("red kayak", -1, "dog", -1)], 0.85)) == ["red kayak"]
    assert outcome(checked([("red kayak", 0, "dog", 0.1)], 0.85)) == [None]


def test_one_of_a_flock_without_a_crop_is_what_the_others_are():
    for seen, label in (0.9, "bird"), (0, None):
        assert outcome(checked([("bird", seen, "bird", seen), ("bird", -1, "dog", -1)]))[1] == label


@pytest.mark.parametrize(("scale", "score"), [("contrastive", 0.13), ("sigmoid", 0.55)])
def test_a_detector_with_low_scores_gets_tracks_and_none_from_its_noise(scale, score):
    things = [
        ("person", 0.2, "person", 0.2),
        ("red kayak", -1, "dog", -1),
        ("dog", 0.6, "dog", 0.6),
    ]
    vocabulary = NAMES | {"scale": [scale]}
    assert outcome(checked(things, score), vocabulary) == ["person", "red kayak", "dog"]
    assert outcome(checked(things, score / 2), vocabulary) == [None] * 3


def test_a_high_score_on_a_low_scale_is_not_taken_for_ground_truth():
    arrays = checked([("dog", 0, "bird", 0.95)], 0.9)
    assert outcome(arrays, NAMES | {"scale": ["contrastive"]}, min_confidence=0.99) == [None]


@pytest.mark.parametrize("label", LABELS[:5])
def test_more_evidence_never_lowers_a_confidence(label):
    def chance(score, seen, frames):
        arrays = checked([(label, seen, label, seen)], score, frames)
        return linked(arrays, NAMES, min_confidence=0)["scores"].item()

    steps = [(0.9, 0, 3), (0.9, 0.3, 3), (0.99, 0.3, 3), (0.99, 0.3, 9), (1, 0, 9)]
    chances = [chance(*step) for step in steps]
    assert chances[0] > 0 and chances == sorted(chances) and chances[-1] == 1
