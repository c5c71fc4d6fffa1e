"""Seeded damage to every kind of file that we parse gives a result or a clear error.

FUZZ=20 runs twenty times as many cases.
"""

import faulthandler
import json
import os
import random
import re
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import vidgraph
from support.stores import make_store
from vidgraph.jobs.cli import PLAIN_ERRORS
from vidgraph.jobs.planning import plan_run
from vidgraph.manifests.boxes import check_boxes, read_boxes
from vidgraph.manifests.columns.options import Columns
from vidgraph.manifests.corpus import read_corpus
from vidgraph.pipeline.planning.recipe import BUILT_IN, load_recipe
from vidgraph.pipeline.stages.table import STAGES
from vidgraph.store.maintenance.summary import describe, summarise
from vidgraph.store.maintenance.verify import verify

TIMES = int(os.environ.get("FUZZ", "1"))
TOKENS = [
    *",;\t|\"'[]{}:=#\\/.-~ \n\r\0²٣é\ufeff\u2028", "", "-1", "0", "1e999", "nan", "9" * 5000,
    "1,5", "1:70", "null", "true", "[]", "{}", "[[1]]", "[" * 2000, "start", "end_ms",
    "start_frame", "fps", "path", "video", "duration", "a.mp4", "..", "\\ud800", '"x"',
    "0.5", "frames", "kind",
]  # fmt: skip
VALUES = [None, True, -1, 0, 1.5, 2**70, "", "\ud800", "../x", [], [[]], [-1], ["x"], {}, {"x": 1}]
SETTINGS = ["-1", "0", "1", "0.5", "inf", "nan", "[]", "{}", '""', '"a:b"', "1979-05-27", "[[1]]"]
RECORDS = [{"video": "a", "start": 1.5, "end": 4}, {"video": "b.mp4", "start": 0, "end": 2}]
MANIFESTS = {
    "m.csv": 'id,path,start,end,boxes\n007,a.mp4,1:05,70.5,\n"x, y",b.mp4,,,b.txt\n',
    "m.tsv": "video_id\tstart_frame\tend_frame\tfps\tsegment\na\t3\t9\t30\t[1, 2]\n",
    "m.txt": "a 24.3 30.4##a person sits.\nb 1 2##and stands.\n",
    "m.lst": "a.mp4 3\nb.mp4 4\n",
    "m.json": json.dumps({"info": {}, "videos": RECORDS}),
    "k.json": json.dumps({"a": {"duration": 8, "timestamps": [[0, 1]]}, "b": [1, 2]}),
    "c.json": json.dumps({"path": {"0": "a.mp4"}, "start": {"0": 1}, "end": {"0": 2}}),
    "m.jsonl": "\n".join(map(json.dumps, RECORDS)),
}
COLUMNS = [{}, {}, {"id_column": 2}, {"start_column": 2, "end_column": 3}, {"duration": 1}]
COLUMNS += [{"time_unit": "frames"}, {"whole_files": True}, {"duration_column": "end"}]


def cases(count):
    """A hang ends the process with every thread's stack."""
    faulthandler.dump_traceback_later(300 * TIMES, exit=True, file=2)
    try:
        yield from map(random.Random, range(count * TIMES))
    finally:
        faulthandler.cancel_dump_traceback_later()


def damaged_text(rng, text):
    if text[0] == "{" and "\n" not in text and rng.random() < 0.6:
        return json.dumps(damaged_json(rng, json.loads(text)))
    words = re.findall(r"\w+|\W", text)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(words))
        words[at : at + rng.choice([0, 1, 1, 1, 4])] = [rng.choice([*TOKENS, *words[:20]])]
    return "".join(words)


def damaged_json(rng, value):
    if not (value and isinstance(value, list | dict)) or rng.random() < 0.1:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    key = "attributes" if "attributes" in value and rng.random() < 0.8 else key
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = damaged_json(rng, value[key])
    return value


def damaged_bytes(rng, data):
    at = rng.randrange(len(data))
    return data[:at] + rng.choice([b"", rng.randbytes(1) + data[at + 1 :]])


def test_manifests(tmp_path):
    (videos := tmp_path / "v").mkdir()
    for name in "a.mp4", "b.mp4":
        (videos / name).touch()
    parquet.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "m.parquet")
    whole, read = (tmp_path / "m.parquet").read_bytes(), 0
    for rng in cases(1000):
        name = rng.choice([*MANIFESTS, "m.parquet"])
        if name in MANIFESTS:
            (tmp_path / name).write_text(damaged_text(rng, MANIFESTS[name]))
        else:
            (tmp_path / name).write_bytes(damaged_bytes(rng, whole))
        options = rng.choice([None, videos, videos]), Columns(**rng.choice(COLUMNS))
        try:
            corpus = read_corpus([tmp_path / name], *options)
        except PLAIN_ERRORS as error:
            assert name in str(error) or "two videos" in str(error)
            continue
        read += 1
        for id, _, start, end, _ in corpus:
            assert id and 0 <= (start or 0) < (end or np.inf) and end != np.inf
            os.fsencode(id)  # as the store will
    assert read > 100


def test_boxes(tmp_path):
    text, read = "frame,id,x,y,w,h,score\n1,-1,10,20,5.5,8,0.5\n3,7,0,0,4,4,-1\n", 0
    for rng in cases(500):
        (path := tmp_path / "det.txt").write_text(damaged_text(rng, text))
        with suppress(*PLAIN_ERRORS):
            check_boxes(str(path), boxes := read_boxes(path), (64, 48), np.arange(5), 5)
            assert all(np.isfinite(rows).all() for rows in boxes.values())
            read += 1
    assert read > 20


def test_recipes(tmp_path):
    texts = [re.sub("#.*", "", file.read_text()) for file in sorted(BUILT_IN.glob("*.toml"))]
    read = 0
    for rng in cases(400):
        text = "\n" + rng.choice(texts)
        if rng.random() < 0.5:
            name, kind = rng.choice(list(STAGES.items()))
            key = rng.choice(["kind", "frames", "frames.fps", *kind.Settings.model_fields])
            text = f"[{name}]\n{key} = {rng.choice(SETTINGS)}\n"
        else:
            text = damaged_text(rng, text)
        (path := tmp_path / "recipe.toml").write_text(text)
        with suppress(*PLAIN_ERRORS):
            read += bool(load_recipe(path).stages)
    assert read > 10


def use(store):
    def read():
        opened = vidgraph.open(store)
        describe(summarise(opened))
        for id in opened.ids:
            dict(opened[id]), opened[id].source

    for action in read, lambda: verify(store), lambda: plan_run([], store, fetch_weights=False):
        with suppress(*PLAIN_ERRORS):
            action()


@pytest.mark.filterwarnings("ignore:Videos may be left out")
@pytest.mark.parametrize("format", [1, 2])
def test_store_metadata(tmp_path, format):
    if format == 1:
        shutil.unpack_archive(Path(__file__).parent / "store/released/format-1.tar.xz", tmp_path)
    else:
        make_store(tmp_path / "store", 2, failures={"bad": "no video stream"})
    files = sorted(tmp_path.rglob("zarr.json"), key=lambda file: (len(file.parts), file))
    store, groups = files[0].parent, [f for f in files if '"group"' in f.read_text()]
    for rng in cases(40):
        file = rng.choice(rng.choice([files, groups, groups]))
        whole = file.read_bytes()
        if rng.random() < 0.9:
            file.write_text(json.dumps(damaged_json(rng, json.loads(whole))))
        else:
            file.write_bytes(damaged_bytes(rng, whole))
        use(store)
        file.write_bytes(whole)
