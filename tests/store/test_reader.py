import json
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import xarray
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import vidgraph
from support.stores import (
    LABELS,
    PREDICATES,
    SIZE,
    assert_holds,
    declare,
    flip,
    make_store,
    parts_of,
    put,
    source_of,
    specs,
)
from vidgraph.store.errors import DamageError, StoreError
from vidgraph.store.format import encoding
from vidgraph.store.format.spec import StageSpec
from vidgraph.store.maintenance.verify import verify
from vidgraph.store.writer import Writer


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    path = tmp_path_factory.mktemp("full") / "corpus.zarr"
    return path, make_store(path, ["clip", "b", "007"], per_part=2, failures={"bad": "no video"})


def test_everything_written_is_read(full):
    path, written = full
    store = vidgraph.open(path)
    assert_holds(store, written)
    assert (store.labels, store.predicates) == (LABELS, PREDICATES)
    assert store.failures == {"bad": "no video"}
    assert store.stages == {spec.name: spec for spec in specs()}
    assert store.tables["vectors/labels"].shape == (len(LABELS), 300)
    assert store.ids_with("tracks", "vectors", "objects/boxes") == store.ids
    assert store.ids_with("unknown") == store.ids_with("objects/unknown") == []
    assert all(store[id].source == source_of(id) for id in written)
    assert (len(store), list(store)) == (3, ["007", "b", "clip"])
    assert "007" in store and "7" not in store and 7 not in store
    assert_holds(pickle.loads(pickle.dumps(store)), written)
    assert_holds(vidgraph.open(path.as_uri()), written)


def test_what_is_absent_is_named(full, tmp_path):
    store = vidgraph.open(full[0])
    with pytest.raises(KeyError, match="'bad': it failed: no video"):
        store["bad"]
    with pytest.raises(KeyError, match=r"no 'objects/box', only .*objects/boxes"):
        store["clip"]["objects/box"]
    with pytest.raises(StoreError, match="nothing there"):
        vidgraph.open(tmp_path / "absent")
    assert not (tmp_path / "absent").exists()


def test_masks_and_spans(full):
    video = vidgraph.open(full[0])["clip"]
    masks, boxes = video.masks(2), video["objects/boxes"][2]
    assert masks.shape == (6, SIZE[1], SIZE[0])
    np.testing.assert_array_equal(masks.any((1, 2)), video["objects/valid"][2])
    ys, xs = np.nonzero(masks[0])
    np.testing.assert_allclose([xs.mean(), ys.mean()], (boxes[0, :2] + boxes[0, 2:]) / 2, atol=1.5)
    span = video.spans()[0]
    assert span.predicate == PREDICATES[video["graph/spans"][0, 1]]
    assert span.object_label == LABELS[video["tracks/labels"][span.object]]
    assert (span.start, span.end) == (0, 3.2)
    assert span in video.spans(subject=span.subject_label, kind=span.kind, min_score=span.score)
    assert span not in video.spans(min_score=span.score + 0.01)


def test_the_documented_zarr_example_reads_the_store(full, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/store.md").read_text()
    example = re.search(r"```python\n(import zarr\n.*?)```", page, re.S)[1]
    assert len([line for line in example.splitlines() if line]) <= 10
    monkeypatch.chdir(full[0].parent)
    exec(example, scope := {})
    np.testing.assert_array_equal(scope["boxes"], full[1]["clip"]["objects/boxes"])


@pytest.mark.filterwarnings("error")
def test_every_node_is_plain_zarr(full):
    members = dict(zarr.open_group(full[0], mode="r").members(max_depth=None))
    assert len(members) == len(list(full[0].rglob("zarr.json"))) - 1
    assert members["objects"].attrs["settings"] == {"count": 6}
    table = vidgraph.open(full[0]).tables["vectors/labels"]
    np.testing.assert_array_equal(members["vectors/labels"][:], table)


@pytest.mark.filterwarnings("error")
def test_xarray_reads_the_declared_axes(full):
    tree = xarray.open_datatree(full[0], engine="zarr", consolidated=False)
    part = next(iter(tree["objects"].children.values()))
    assert part["boxes"].dims == ("frame", "slot", "boxes_2")
    first = full[1][part["_index"].attrs["ids"][0]]["objects/scores"]
    np.testing.assert_array_equal(part["scores"].isel(frame=slice(8), slot=0), first[:, 0])


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.text(st.characters()), min_size=1, max_size=4, unique=True),
    st.sampled_from(["?", "u1", "<i2", ">i4", "<f2", ">f4", "<f8", "U5"]),
    st.lists(st.integers(0, 3), max_size=2),
    st.data(),
)
def test_any_ids_and_arrays_come_back_through_both_readers(ids, dtype, tail, data):
    shapes = st.integers(0, 30).map(lambda rows: (rows, *tail))
    arrays = [data.draw(hnp.arrays(dtype, shapes))[::-1] for _ in ids]
    with tempfile.TemporaryDirectory() as path, pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoding, "CHUNK_BYTES", 64)
        declare(path, [StageSpec("frames")])
        writer = Writer(path)
        for id, array in zip(ids, arrays, strict=True):
            put(writer, id, {"frames/x": array}, 2**63 - 1)
        for step in writer.commit, writer.close:
            step()
            store = vidgraph.open(path)
            for id, array in zip(ids, arrays, strict=True):
                np.testing.assert_array_equal(store[id]["frames/x"], array)
        assert verify(path).sound
        [(_, part)] = zarr.open_group(path, mode="r")["frames"].groups()
        np.testing.assert_array_equal(part["x"][:], np.concatenate(arrays))
        assert part["_index"].attrs["ids"] == ids


def test_ids_from_undecodable_file_names(tmp_path):
    written = make_store(tmp_path, ["caf\udce9", "caf\udce8", "../x", ""], stages=["frames"])
    assert_holds(vidgraph.open(tmp_path), written)


@pytest.mark.parametrize(
    ("harm", "message"),
    [(Path.unlink, "missing"), (lambda file: file.write_bytes(b"1"), "cut"), (flip, "altered")],
)
def test_damage_is_an_error_and_never_zeros(tmp_path, harm, message):
    make_store(tmp_path, 1, stages=["frames"])
    harm(parts_of(tmp_path, "frames")[0] / "index/c.0")
    with pytest.raises(DamageError, match=f"index/c.0 is {message}.*verify"):
        vidgraph.open(tmp_path)["video000"]["frames/index"]


def test_a_newer_format_is_refused(tmp_path):
    make_store(tmp_path, 1, stages=["frames"])
    root = json.loads((tmp_path / "zarr.json").read_text())
    root["attributes"]["version"] += 1
    (tmp_path / "zarr.json").write_text(json.dumps(root))
    for use in vidgraph.open, Writer, lambda path: declare(path, []):
        with pytest.raises(StoreError, match=r"format 3.*Upgrade"):
            use(tmp_path)


def test_a_users_own_files_in_the_store_are_passed_over(tmp_path):
    written = make_store(tmp_path, 1, stages=["frames"])
    (tmp_path / "README").write_text("ours")
    (tmp_path / "notes").mkdir()
    (tmp_path / "frames/.DS_Store").write_text("")
    assert_holds(vidgraph.open(tmp_path), written)


def test_reading_imports_nothing_heavy(full):
    code = (
        "import sys, vidgraph; from vidgraph.store.maintenance.summary import summarise;"
        "store = vidgraph.open(sys.argv[1]); dict(store['clip']); summarise(store);"
        "assert not {'torch', 'zarr', 'fsspec', 'ray', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, full[0]], check=True)
