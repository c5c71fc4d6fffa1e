import numpy as np
import pytest

from vidgraph import scene_graph
from vidgraph.extractors.graphs.spatial import SPATIAL

PERSON, BICYCLE = [100, 50, 200, 300], [80, 170, 240, 360]


def triples(boxes, labels, **options):
    return {edge[:3] for edge in scene_graph(boxes, labels, **options)}


def learned(boxes, labels):
    return {edge for edge in triples(boxes, labels) if edge[1] not in SPATIAL}


@pytest.mark.parametrize(
    ("other", "edge"),
    [
        ([30, 0, 40, 10], (0, "left of", 1)),
        ([-30, 2, -20, 12], (0, "right of", 1)),
        ([0, 30, 10, 40], (0, "above", 1)),
        ([2, -30, 12, -20], (0, "below", 1)),
        ([2, 2, 5, 5], (1, "within", 0)),
        ([2, 1, 12, 11], (0, "overlaps", 1)),
        ([14, 12, 24, 22], (0, "near", 1)),
    ],
)
def test_unknown_labels_get_one_spatial_edge(other, edge):
    assert triples([[0, 0, 10, 10], other], ["quasar", "pulsar"]) == {edge}


def test_a_person_rides_the_bicycle_beneath_and_not_the_one_beside():
    edges = learned([PERSON, BICYCLE, [260, 170, 420, 360]], ["person", "bicycle", "bicycle"])
    assert {(0, "ride", 1), (0, "sit", 1)} <= edges
    assert {(s, o) for s, _, o in edges} == {(0, 1)}


@pytest.mark.parametrize("label", ["bicycle", "chair", "horse", "car", "dog", "suitcase", "bench"])
def test_nothing_is_said_of_a_thing_that_is_merely_near(label):
    assert learned([PERSON, [270, 170, 430, 300]], ["person", label]) == set()


def test_the_graph_does_not_depend_on_units():
    boxes, labels = np.array([PERSON, BICYCLE]), ["person", "bicycle"]
    pixels, shares = scene_graph(boxes, labels), scene_graph(boxes / 640 + 0.1, labels)
    assert [edge[:3] for edge in pixels] == [edge[:3] for edge in shares]
    assert [edge[3] for edge in pixels] == pytest.approx([edge[3] for edge in shares], abs=1e-4)


@pytest.mark.filterwarnings("error")
def test_graphs_are_sparse_and_scores_are_shares_for_any_boxes():
    rng = np.random.default_rng(0)
    for count in range(20):
        boxes = np.sort(rng.integers(0, 12, (count, 2, 2)), 1).reshape(-1, 4)
        edges = scene_graph(boxes, rng.choice(["person", "cup", "quasar"], count).tolist())
        pairs = [frozenset((s, o)) for s, predicate, o, _ in edges if predicate in SPATIAL]
        assert len(pairs) == len(set(pairs)) <= 2 * count
        assert all(s != o and 0 < score <= 1 for s, _, o, score in edges)


@pytest.mark.parametrize(
    ("boxes", "labels", "cause"),
    [
        ([PERSON], ["person", "cup"], "2 labels need"),
        ([[100, 50, 20, 30]], ["person"], "x1 <= x2"),
        ([[0, 0, np.nan, 1]], ["person"], "finite"),
        ([PERSON], [1], "must be names"),
    ],
)
def test_bad_input_is_explained(boxes, labels, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        scene_graph(boxes, labels)
