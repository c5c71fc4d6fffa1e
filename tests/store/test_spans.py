import numpy as np
import pytest

from vidgraph.extractors.graphs.motion import MOTION
from vidgraph.extractors.graphs.spatial import SPATIAL
from vidgraph.pipeline.video.sampling import by_count
from vidgraph.store.format.spec import Source
from vidgraph.store.spans import KINDS, Span, matching, stretches


def source(frames, start=None):
    return Source("v.mp4", start, None, None, "pyav", frames, frames / 10 * (frames > 1))


def test_a_frame_stands_for_the_nearest_part_of_its_own_shot():
    numbers, shots = np.array([105, 114, 125, 114]), np.array([100, 116, 120])
    found = stretches(numbers, numbers / 10, shots, source(30, start=10))
    np.testing.assert_allclose(found, [[10, 11], [11, 11.6], [12, 13], [11, 11.6]])


@pytest.mark.parametrize("seed", range(20))
def test_stretches_hold_their_frames_and_never_overlap(seed):
    rng = np.random.default_rng(seed)
    frames = int(rng.integers(1, 60)) if seed else 1
    numbers = np.unique(by_count(frames, int(rng.integers(1, 40))))
    shots = np.unique(np.r_[0, rng.integers(frames, size=3)])
    start, end = stretches(numbers, numbers / 10, shots, source(frames)).T
    assert (start <= numbers / 10 + 1e-9).all() and (numbers / 10 < end).all()
    assert start[0] >= 0 and end[-1] <= frames / 10 + 1e-9 and (end[:-1] <= start[1:]).all()


def test_the_kinds_are_those_of_the_graph_stage():
    assert dict.fromkeys(SPATIAL, "spatial") | dict.fromkeys(MOTION, "motion") == KINDS


def test_filters_take_names_or_ids_and_refuse_what_cannot_match():
    labels, predicates = ["person", "dog", "cup"], ["near", "approaches", "hold"]
    spans = [
        Span(0, "hold", 2, 0, 1, 0.9, "person", "cup", 0, 1),
        Span(1, "approaches", 0, 0, 1, 0.8, "dog", "person", 0, 1),
        Span(3, "near", 1, 0, 1, 0.7, "person", "dog", 0, 1),
    ]

    def found(subject=None, predicate=None, target=None, kind=None):
        kept = matching(spans, labels, predicates, subject, predicate, target, kind)
        return [spans.index(span) for span in kept]

    assert found() == [0, 1, 2]
    assert found("person") == [0, 2] and found(np.int32(0)) == [0] and found([3, "dog"]) == [1, 2]
    assert found(target="person") == found(target=0) == found(kind="motion") == [1]
    assert found("person", ["near", "approaches"]) == [2] and found(kind="learned") == [0]
    with pytest.raises(ValueError, match="predicate 'holds'; the store has near, approaches, hold"):
        found(predicate="holds")
