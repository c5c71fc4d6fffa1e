import base64
import json

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import vidgraph
from support.stores import (
    LABELS,
    PREDICATES,
    declare,
    make_store,
    put,
    source_of,
    specs,
    video_arrays,
)
from vidgraph.jobs.exports.export import FORMATS, export
from vidgraph.store.errors import StoreError
from vidgraph.store.exports import mot
from vidgraph.store.exports.floats import as_float32
from vidgraph.store.exports.names import file_name, numbers
from vidgraph.store.format.spec import StageSpec
from vidgraph.store.writer import Writer

FIXED = [name for name, format in FORMATS.items() if format.needs]


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "deep/out"


def files(folder):
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(str(path) for path in found if not path.name.startswith(".vidgraph-export"))


def test_vgt_has_linked_clips_integer_ids_and_no_empty_slot(store, out):
    written = make_store(store, ["0", "cat", "12"], frames=32)
    export(store, "vgt", out, ["cat", "12"], "val")
    export(store, "vgt", out, ["0"])
    assert json.loads((out / "ids_val.json").read_text()) == {"cat": 13}
    assert (out / "sizes_train.csv").read_text() == "video_id,width,height\n0,320,240\n"
    cat = written["cat"]
    order = np.arange(32)[:, None], cat["tracks/slots"]
    valid = cat["objects/valid"][order]
    with h5py.File(out / "region_feat_n/acregion_8c6b_val.h5") as file:
        assert [str(id) for id in file["ids"]] == ["13", "12"]
        assert file["feat"].shape == (2, 8, 4, 6, 16) and file["feat"].dtype == np.float32
        for key, name in ("feat", "objects/features"), ("bbox", "objects/boxes"):
            exported = file[key][0].reshape(32, 6, -1)
            assert_array_equal(exported[valid], cat[name][order][valid])
            assert exported.any(-1).all() and not valid.all()
    with h5py.File(out / "frame_feat/app_feat_val.h5") as file:
        assert_array_equal(file["resnet_features"][0].reshape(32, -1), cat["appearance/features"])


def test_npy_keeps_any_array_as_it_is_and_pickles_no_text(store, out):
    written = make_store(store, ["a/b", "c.1"], frames=[3, 9])
    declare(store, [*specs(), StageSpec("said")])
    writer, said = Writer(store), {"a/b": ["né", "", "a\nlonger one"], "c.1": []}
    for id, text in said.items():
        put(writer, id, {"said/text": np.array(text, "T")}, stored=vidgraph.open(store)[id])
    writer.close()
    for name in "objects/features", "said/text", "graph/adjacency", "vectors/labels":
        vidgraph.export(vidgraph.open(store), "npy", out / name, array=name)
    for id, arrays in written.items():
        features = np.load(out / f"objects/features/{id}.npy")
        assert_array_equal(features, arrays["objects/features"], strict=True)
        assert np.load(out / f"said/text/{id}.npy", allow_pickle=False).tolist() == said[id]
    assert np.load(out / "graph/adjacency/c.1.npy").shape == (9, 6, 6)
    assert files(out / "vectors/labels") == ["labels.npy"]


def test_npy_of_another_array_never_overwrites(store, out):
    written = make_store(store, ["a"])
    for _ in range(2):
        export(store, "npy", out, array="appearance/features")
    with pytest.raises(StoreError, match="made with --array appearance/features"):
        export(store, "npy", out, array="motion/features")
    assert_array_equal(np.load(out / "a.npy"), written["a"]["appearance/features"])


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        ("npy", {}, "needs --array, one of .*frames/index"),
        ("npy", {"array": "appearance"}, "Did you mean appearance/features"),
        ("mot", {"array": "frames/index"}, "--array is for the format npy"),
        ("clips", {"query": "a dog", "min_score": 0.5}, "--min-score .* only one"),
        ("clips", {"subject": "dgo"}, "'dgo'; the store has .*dog"),
        ("clips", {"min_score": 1}, "no relation span passes"),
        ("images", {}, r"no source could be read\. /videos/a\.mp4: no such file"),
    ],
)
def test_options_that_do_not_fit_are_refused(store, out, format, options, message):
    make_store(store, ["a"])
    with pytest.raises(StoreError, match=message):
        export(store, format, out, **options)
    assert not out.exists()


def test_every_finite_half_becomes_the_same_float32():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    assert as_float32(halves).tobytes() == halves.astype(np.float32).tobytes()


def test_ovp(store, out):
    written = make_store(store, ["a/b", "c"], frames=[3, 9])
    assert export(store, "ovp", out).videos == 2
    for id, arrays in written.items():
        assert_array_equal(np.load(out / f"resnet200/{id}.mp4.npy"), arrays["appearance/features"])
        assert_array_equal(np.load(out / f"i3d.rgb/{id}.mp4.npy"), arrays["motion/features"])


def test_vret_keeps_nodes_and_graphs_of_the_same_32_frames(store, out):
    video = make_store(store, ["a"], frames=64)["a"]
    export(store, "vret", out)
    nodes, graph = np.load(out / "scene_node/a.npy"), np.load(out / "scene_v_graph/a.npy")
    assert nodes.shape == (32, 20, 316) and graph.shape == (32, 20, 20)
    vectors = vidgraph.open(store).tables["vectors/labels"]
    assert_array_equal(nodes[:, :6, :16], video["objects/features"][1::2])
    assert_array_equal(nodes[:, 0, 16:], vectors[video["objects/labels"][1::2, 0]])
    assert_array_equal(nodes[:, :6].any(-1), video["objects/valid"][1::2])
    t, subject, _, object = video["graph/edges"][video["graph/edges"][:, 0] % 2 == 1].T
    assert graph[t // 2, subject, object].all()
    assert_allclose(np.linalg.eigvalsh(graph).max(-1), 1, 1e-5)


def test_regions_of_images_follow_the_bottom_up_rule(store, out):
    declare(store, [spec for spec in specs() if spec.name in ("frames", "objects")])
    writer, features = Writer(store), {}
    for id, confident in ("9", 3), ("25", 14):
        arrays = video_arrays(id, frames=1, slots=20)
        arrays = {k: v for k, v in arrays.items() if k.startswith(("frames", "objects"))}
        arrays["objects/valid"][:] = True
        arrays["objects/scores"][0] = np.where(np.arange(20) < confident, 0.9, 0.1)
        features[id] = arrays["objects/features"][0, : max(10, confident)]
        path = f"/coco/COCO_val2014_{id:0>12}.jpg"
        put(writer, id, arrays, source=source_of(id)._replace(path=path))
    writer.commit()
    export(store, "skill-concept", out)
    export(store, "butd-tsv", out)
    for line in (out / "features.tsv").read_text().splitlines():
        id, width, height, count, boxes, packed = line.split("\t")
        x = np.load(out / f"COCO_val2014_{id:0>12}.jpg.npz")["x"]
        assert (width, height, x.dtype) == ("320", "240", np.float32)
        assert len(base64.b64decode(boxes)) == 16 * int(count)
        unpacked = np.frombuffer(base64.b64decode(packed), np.float32).reshape(int(count), -1)
        assert_array_equal(unpacked, x.T)
        assert_array_equal(unpacked, features.pop(id))
    assert not features


def test_the_tsv_has_a_row_for_each_frame_of_a_video(store, out):
    make_store(store, ["a"], frames=2)
    export(store, "butd-tsv", out, split="val")
    lines = (out / "features_val.tsv").read_text().splitlines()
    assert [line.split("\t")[0] for line in lines] == ["a:5", "a:15"]


def test_mot_counts_frames_and_ids_from_one(store, out):
    video = make_store(store, ["a"])["a"]
    export(store, "mot", out)
    rows = np.loadtxt(out / "a.txt", delimiter=",")
    assert rows.shape == ((video["tracks/ids"] >= 0).sum(), 10)
    for frame, id, x, y, width, height, *_ in rows:
        (t,) = np.flatnonzero(video["frames/index"] == frame - 1)
        (box,) = video["objects/boxes"][t][video["tracks/ids"][t] == id - 1]
        assert_allclose([x, y, x + width, y + height], box, atol=0.011)


def test_parquet_tables_agree_with_the_store(store, out):
    written = make_store(store, ["007", "NA"], failures={"broken": "no such file"})
    export(store, "parquet", out)
    detections, tracks, relations, spans = (
        pq.read_table(out / f"{name}.parquet", filters=[("video", "=", "007")]).to_pylist()
        for name in ("detections", "tracks", "relations", "spans")
    )
    video = written["007"]
    corners = [[row[side] for side in ("x1", "y1", "x2", "y2")] for row in detections]
    assert_array_equal(corners, video["objects/boxes"][video["objects/valid"]])
    assert [row["label"] for row in tracks] == [LABELS[i] for i in video["tracks/labels"]]
    assert {(r["first_frame"], r["last_frame"], r["detections"]) for r in tracks} == {(5, 75, 8)}
    assert [r["predicate"] for r in relations] == [PREDICATES[e[2]] for e in video["graph/edges"]]
    triples = [
        {(r["subject_track"], r["predicate"], r["object_label"]) for r in table}
        for table in (relations, spans)
    ]
    assert triples[0] == triples[1] != set()
    times = [(span.start, span.end) for span in vidgraph.open(store)["007"].spans()]
    assert [(row["start_time"], row["end_time"]) for row in spans] == times


def test_a_video_in_which_nothing_was_found_is_exported(store, out):
    make_store(store, ["a"], frames=32)
    arrays = video_arrays("none", frames=32)
    for name in arrays:
        if name.startswith("objects"):
            arrays[name][:] = 0
        elif name.startswith("graph") or name == "tracks/labels":
            arrays[name] = arrays[name][:0]
    arrays["tracks/ids"][:] = -1
    writer = Writer(store)
    put(writer, "none", arrays)
    writer.commit()
    for format in set(FIXED) - {"skill-concept"}:
        assert export(store, format, out / format, ["none", "a"]).videos == 2
    assert (out / "mot/none.txt").read_text() == ""
    with h5py.File(out / "vgt/region_feat_n/acregion_8c6b_train.h5") as file:
        assert (file["bbox"][0] == [0, 0, 320, 240]).all()


@pytest.mark.parametrize("format", FIXED)
def test_a_store_that_lacks_something_is_told_the_recipe(store, out, format):
    make_store(store, 1, stages=["frames", "appearance"])
    with pytest.raises(StoreError, match=f"has no .*--recipe {FORMATS[format].recipe}"):
        export(store, format, out)
    assert not out.exists()


@pytest.mark.parametrize("format", ["vgt", "skill-concept"])
def test_the_wrong_number_of_frames_leaves_no_half_export(store, out, format):
    make_store(store, 2, frames=[32 if format == "vgt" else 1, 8])
    with pytest.raises(StoreError, match=f"'video001' has 8 .*--recipe {format}"):
        export(store, format, out)
    assert not out.exists()


def test_missing_and_failed_ids_are_refused(store, out):
    make_store(store, 1, failures={"broken": "cut short"})
    for id, cause in ("broken", "cut short"), ("typo", "not have video 'typo'"):
        with pytest.raises(StoreError, match=cause):
            export(store, "mot", out, [id])


def test_ids_cannot_write_outside_the_folder(tmp_path, store, out):
    ids = ["../up", "../../up", f"{tmp_path}/absolute", "..", "a/../../b", "x" * 300, "a\\b\n"]
    make_store(store, ids)
    before = files(tmp_path)
    export(store, "mot", out)
    names = json.loads((out / "ids.json").read_text())
    assert files(out) == sorted(["ids.json", *(f"{names[id]}.txt" for id in ids)])
    assert len(files(tmp_path)) == len(before) + len(files(out))


def test_only_our_own_files_are_replaced(tmp_path, store, out):
    make_store(store, ["a", "b"])
    out.mkdir(parents=True)
    (out / "b.txt").write_text("mine")
    with pytest.raises(StoreError, match="not a vidgraph export"):
        export(store, "mot", out)
    (out / "b.txt").rename(tmp_path / "b.txt")
    for _ in range(2):
        export(store, "mot", out, ["a"])
    (tmp_path / "b.txt").rename(out / "b.txt")
    with pytest.raises(StoreError, match=r"b\.txt was not written by this export"):
        export(store, "mot", out)
    assert files(out) == ["a.txt", "b.txt"] and (out / "b.txt").read_text() == "mine"
    make_store(tmp_path / "other", ["c"], slots=4)
    with pytest.raises(StoreError, match="other settings"):
        export(tmp_path / "other", "mot", out)


def test_a_full_disk_leaves_the_earlier_export_as_it_was(store, out, monkeypatch):
    make_store(store, ["a"])
    export(store, "mot", out)
    before = (out / "a.txt").read_text()

    def write(records, output):
        output.path("a.txt").write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(mot, "write", write)
    with pytest.raises(StoreError, match="No space left"):
        export(store, "mot", out)
    assert files(out) == ["a.txt"] and (out / "a.txt").read_text() == before


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.text("01/._a\\\0", min_size=1, max_size=5), unique=True))
def test_names_and_numbers_are_safe_and_distinct(ids):
    names, number_of = [file_name(id) for id in ids], numbers(ids)
    assert len(set(names)) == len({number_of[id] for id in ids}) == len(ids)
    assert all(part not in ("", ".", "..") for name in names for part in name.split("/"))
    assert all(number_of[id] == int(id) for id in ids if id.isdecimal() and id[0] != "0")
