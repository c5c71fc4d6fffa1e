import numpy as np
import pytest

from support.scenes import linked, moving, resampled, scene
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.graphs.motion import MOTION
from vidgraph.pipeline.runtime import Runtime
from vidgraph.pipeline.stages.graph import GraphSettings, GraphStage

LABELS = ["person", "bicycle", "chair", "cup", "tie", "motorbike", "object", "car", "skateboard"]
RIDER, BICYCLE = [100, 50, 200, 300], [80, 170, 240, 360]


def graph_of(arrays, chance=1.0):
    """The stage's arrays; "told" has the spans with true objects and named predicates."""
    tracks = {f"tracks/{name}": array for name, array in linked(arrays).items()}
    stage = GraphStage("graph", GraphSettings(), "auto")
    stage.runtime = Runtime({"labels": LABELS})
    stage.setup()
    known = {**arrays, **tracks, "frames/size": np.array([640, 480])}
    known["tracks/scores"] = known["tracks/scores"] * chance
    graph = stage.compute(known)
    who = dict(zip(tracks["tracks/ids"].flat, arrays["who"].flat, strict=True))
    names = stage.vocabulary()["predicates"]
    told = [(who[s], names[p], who[o], a, b) for s, p, o, a, b in graph["spans"].tolist()]
    return {**graph, "told": told, "ids": tracks["tracks/ids"]}


def motions(arrays):
    return {span[:3] for span in graph_of(arrays)["told"] if span[1] in MOTION}


def test_a_ride_is_one_span_across_a_missed_frame():
    paths = [moving(RIDER, [20, 0], 12), moving(BICYCLE, [20, 0], 12)]
    paths[1][5] = np.nan
    told = graph_of(scene(paths, labels=[0, 1]))["told"]
    assert (0, "ride", 1, 0, 11) in told
    assert [span[3:] for span in told if span[1] == "moves with"] == [(0, 11)]


def said(person, thing, label, shift=(0, 0), frames=6, checked=None, chance=1.0):
    """The best score of each predicate, for a person who stays put."""
    arrays = scene(
        [moving(person, [0, 0], frames), moving(thing, shift, frames)], labels=[0, label]
    )
    if checked is not None:
        arrays["check/scores"] = np.full(arrays["who"].shape, checked)
        arrays["check/best_labels"] = arrays["objects/labels"]
        arrays["check/best_scores"] = arrays["check/scores"]
    graph = graph_of(arrays, chance)
    spans = zip(graph["told"], graph["span_scores"], strict=True)
    return {span[1]: score for span, score in sorted(spans, key=lambda pair: pair[1])}


def test_a_score_includes_the_chance_that_both_things_are_real():
    sure, less = (said(RIDER, BICYCLE, 1, chance=chance)["ride"] for chance in (1, 0.9))
    assert less == pytest.approx(sure * 0.81)
    assert "ride" not in said(RIDER, BICYCLE, 1, chance=0.6)


def test_other_spellings_of_a_label_get_its_relations():
    assert "ride" in said(RIDER, BICYCLE, LABELS.index("motorbike"))


BUST = [200, 50, 400, 400]


def test_nobody_sits_on_a_chair_beside_them_or_holds_what_they_wear():
    assert "sit" in said(BUST, [180, 170, 420, 470], 2)
    assert "sit" not in said(BUST, [380, 300, 470, 400], 2)
    assert "hold" not in said(BUST, [285, 160, 315, 300], 4, shift=(6, 0))


def test_a_rider_is_astride_a_cycle_or_inside_a_car_that_moves():
    assert "ride" not in said([110, 90, 200, 230], BICYCLE, 1)
    car, inside, behind = [100, 150, 400, 280], [260, 165, 290, 195], [260, 125, 290, 160]

    def rides(person, speed):
        paths = [moving(box, [speed, 0], 6) for box in (person, car)]
        graph = graph_of(scene(paths, labels=[0, LABELS.index("car")]))
        return any(span[1] == "ride" for span in graph["told"])

    assert [rides(inside, 40), rides(inside, 0), rides(behind, 40)] == [True, False, False]


def test_a_shoe_is_no_skateboard():
    label = LABELS.index("skateboard")
    assert "skateboard" in said(RIDER, [95, 285, 205, 315], label)
    assert "skateboard" not in said(RIDER, [125, 285, 175, 310], label)


def test_a_cup_is_held_if_it_moves_and_drunk_from_at_a_face():
    low, high = [250, 260, 300, 320], [250, 110, 300, 170]
    assert "hold" not in said(BUST, low, 3) and "hold" in said(BUST, low, 3, frames=1)
    assert {"hold", "drink"} & said(BUST, low, 3, shift=(9, 0)).keys() == {"hold"}
    assert "drink" in said(BUST, high, 3, shift=(9, 0), checked=0.5)
    assert "drink" not in said(BUST, high, 3, shift=(9, 0), checked=0.01)  # it shows a hand alone


def test_the_one_that_moves_approaches_and_then_leaves():
    paths = [moving([0, 0, 50, 100], [20, 0], 20), moving([190, 0, 240, 100], [0, 0], 20)]
    told = [span for span in graph_of(scene(paths))["told"] if span[1] in MOTION]
    assert [span[:3] for span in told] == [(0, "approaches", 1), (0, "moves away from", 1)]


def test_a_pan_moves_nothing_but_what_the_camera_follows():
    paths = [moving([x, 0, x + 80, 80], [-30, 0], 8) for x in (300, 420)]
    arrays = scene([*paths, moving([0, 0, 80, 80], [0, 0], 8)], labels=[6, 6, 6])
    arrays["shots/camera"][:, 1] = -30 * np.arange(8)
    assert motions(arrays) == {(2, "approaches", 0), (2, "approaches", 1)}


def test_a_box_that_grows_on_one_side_or_jumps_once_is_not_moving():
    reaching, jumping, still = (moving([x, 0, x + 100, 200], [0, 0], 8) for x in (0, 450, 250))
    reaching[:, 2] += 15 * np.arange(8)
    jumping[4:] += [60, 0, 60, 0]
    assert motions(scene([reaching, jumping, still])) == set()


@pytest.mark.parametrize("order", [list(range(10)), [0, 0, 1, 2, 1, 2, 3, 9, 9], [4]])
def test_every_edge_joins_tracked_boxes_and_lies_in_one_span(order):
    paths = [moving(RIDER, [9, 0], 10), moving(BICYCLE, [9, 0], 10), moving(RIDER, [40, 5], 10)]
    graph = graph_of(resampled(scene(paths, labels=[0, 1, 6]), order))
    spans, ids = graph["spans"], graph["ids"]
    assert len(graph["edges"]) and ((graph["scores"] > 0) & (graph["scores"] <= 1)).all()
    for t, s, p, o in graph["edges"]:
        same = (spans[:, :3] == [ids[t, s], p, ids[t, o]]).all(1)
        assert min(ids[t, s], ids[t, o]) >= 0
        assert (same & (spans[:, 3] <= t) & (t <= spans[:, 4])).sum() == 1


def test_a_video_without_objects_has_an_empty_graph():
    graph = graph_of(scene([np.full((3, 4), np.nan)]))
    shapes = [graph[name].shape for name in ("edges", "scores", "spans", "span_scores")]
    assert shapes == [(0, 4), (0,), (0, 5), (0,)]


def test_a_wrong_model_file_is_named(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("no model")
    with pytest.raises(ModelError, match=r"notes\.txt is not a usable predicate model"):
        GraphStage("graph", GraphSettings(model=str(path)), "auto").vocabulary()
