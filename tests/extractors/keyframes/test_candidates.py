import numpy as np
import pytest
from scipy.ndimage import uniform_filter

from support.footage import faded, footage, scan, scenes
from vidgraph.extractors.keyframes.candidates import propose

NONE = np.empty(0, np.int64)


@pytest.mark.parametrize("limit", [1, 4, 6, 20, 1000])
def test_the_limit_is_kept_and_shots_come_first(limit):
    found = propose(scan(footage("bikes.mp4")), limit, NONE)
    assert min(limit, 20) <= len(found.rows) <= limit
    assert (np.diff(found.rows) > 0).all()
    assert len(set(found.shots)) == min(limit, 6)


def test_no_black_or_fading_frame_is_proposed():
    old, new, _ = scenes()
    black = np.zeros_like(old)
    found = propose(scan(black, old[:30], faded(old[30:], 0.9, 0), black, new), 100, NONE)
    assert all(50 <= row <= 80 or row >= 150 for row in found.rows)


def test_a_sharp_frame_is_preferred_even_to_a_free_one():
    frames = scenes()[1][:1].repeat(30, axis=0)
    frames[:20] = uniform_filter(frames[:20], (1, 1, 3, 1))
    assert propose(scan(frames), 1, np.array([10])).rows[0] >= 20


def test_a_still_shot_has_one_candidate_and_it_is_free():
    found = propose(scan(scenes()[0][:1].repeat(600, axis=0)), 50, np.array([301]))
    assert found.rows.tolist() == [301]
    assert found.seconds == pytest.approx([24])


@pytest.mark.parametrize("count", [1, 3, 30])
def test_a_black_video_still_has_a_candidate(count):
    assert len(propose(scan(np.zeros((count, 48, 64, 3))), 8, NONE).rows) == 1
