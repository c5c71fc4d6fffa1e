import gzip
import json

import numpy as np
import pytest

from vidgraph import scene_graph
from vidgraph.extractors.errors import ModelError
from vidgraph.jobs.train_predicates import train_predicates

LABELS = ["Kran", "Kiste"]


def lines(count):
    """A crane lifts the crate that hangs beneath it, and has nothing to do with the other."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        boxes = np.array([[0, 0, 100, 100], [30, 110, 70, 150], [300, 0, 340, 40]])
        boxes = (boxes + rng.normal(0, 3, (3, 4))).tolist()
        objects = [{"label": LABELS[i > 0], "box": box} for i, box in enumerate(boxes)]
        yield json.dumps({"objects": objects, "relations": [[0, "hebt", 1], [0, "above", 1]]})


def test_a_users_own_vocabulary_is_learned(tmp_path):
    source, model = tmp_path / "cranes.jsonl.gz", tmp_path / "new" / "cranes.safetensors"
    source.write_bytes(gzip.compress("\r\n".join([*lines(40), "", ""]).encode("utf-8-sig")))
    assert "2 labels, 2 predicates" in train_predicates(source, model)
    boxes = [[0, 0, 50, 50], [15, 55, 35, 75], [150, 0, 170, 20]]
    edges = [edge[:3] for edge in scene_graph(boxes, [*LABELS, "Kiste"], model=model)]
    assert [edge for edge in edges if edge[1] == "hebt"] == [(0, "hebt", 1)]
    assert edges.count((0, "above", 1)) == 1
    with pytest.raises(ModelError, match="exists"):
        train_predicates(source, model)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "line 3: .*Invalid JSON"),
        ('{"objects": []}', "line 3: relations: Field required"),
        ('{"objects": [], "relations": [[0, "on", 1]]}', "line 3: a relation points past"),
        ('{"objects": [{"label": "a", "box": [5, 5, 2, 2]}], "relations": []}', "line 3: a box"),
        ("", "needs 10 images"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, line, cause):
    source = tmp_path / "bad.jsonl"
    source.write_text("\n".join([*lines(2), line]))
    with pytest.raises(ModelError, match=rf"bad\.jsonl.*{cause}"):
        train_predicates(source, tmp_path / "model")
    assert not (tmp_path / "model").exists()
