import numpy as np
import pytest

from support.scenes import linked, moving, resampled, scene
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.graphs.motion import MOTION
from vidgraph.pipeline.runtime import Runtime
from vidgraph.pipeline.stages.graph import GraphSettings, GraphStage

LABELS = ["person", "bicycle", "object"]
RIDER, BICYCLE = [100, 50, 200, 300], [80, 170, 240, 360]


def graph_of(arrays):
    """The stage's arrays; "told" has the spans with true objects and named predicates."""
    tracks = {f"tracks/{name}": array for name, array in linked(arrays).items()}
    stage = GraphStage("graph", GraphSettings(), "auto")
    stage.runtime = Runtime({"labels": LABELS})
    stage.setup()
    known = {**arrays, **tracks, "frames/size": np.array([640, 480])}
    graph = stage.compute({name: known[name] for name in stage.needs})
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


def test_the_one_that_moves_approaches_and_then_leaves():
    paths = [moving([0, 0, 50, 100], [20, 0], 20), moving([190, 0, 240, 100], [0, 0], 20)]
    told = [span for span in graph_of(scene(paths))["told"] if span[1] in MOTION]
    assert [span[:3] for span in told] == [(0, "approaches", 1), (0, "moves away from", 1)]


def test_a_pan_moves_nothing_but_what_the_camera_follows():
    paths = [moving([x, 0, x + 80, 80], [-30, 0], 8) for x in (300, 420)]
    arrays = scene([*paths, moving([0, 0, 80, 80], [0, 0], 8)], labels=[2, 2, 2])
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
    graph = graph_of(resampled(scene(paths, labels=[0, 1, 2]), order))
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
