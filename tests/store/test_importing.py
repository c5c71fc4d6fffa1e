import numpy as np
import pytest

import vidgraph
from support.stores import commit_video, declare, files_of, make_store
from vidgraph.store.errors import StoreError
from vidgraph.store.format.spec import StageSpec
from vidgraph.store.importing import import_features

GOOD = np.ones((3, 4), np.float32)


@pytest.fixture
def store(tmp_path):
    make_store(tmp_path / "store", ["007", "a.b", "train/c", "train/d", "val/d"], stages=["frames"])
    return tmp_path / "store"


def save(folder, files):
    for name, array in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as file:
            np.save(file, array)
    return folder


def test_files_become_a_stage(store, tmp_path):
    names = {"x/007.npy": "007", "a.b.mp4.npy": "a.b", "c.NPY": "train/c", "val/d.npy": "val/d"}
    arrays = {name: np.arange(4.0 * n).reshape(4, n).T for n, name in enumerate(names)}
    folder = save(tmp_path / "i3d", arrays | {"007.flow.npy": GOOD, "7.npy": GOOD})
    (folder / "._007.npy").write_text("clutter")
    result = import_features(store, folder, "i3d")
    assert result == (4, [str(folder / "007.flow.npy"), str(folder / "7.npy")], ["train/d"])
    for name, id in names.items():
        found = vidgraph.open(store)[id]["i3d/features"]
        np.testing.assert_array_equal(found, arrays[name], strict=True)

    more = save(tmp_path / "more", {"train/d.npy": np.ones((1, 4)), "007.npy": np.ones((9, 4))})
    assert import_features(store, more, "i3d") == (2, [], [])
    assert vidgraph.Dataset(store, ["i3d/features"])[0]["i3d/features"].shape == (9, 4)
    with pytest.raises(StoreError, match="in the store is float64"):
        import_features(store, save(tmp_path / "other", {"007.npy": GOOD}), "i3d")


def test_they_outlive_other_sampling_but_not_another_source(store, tmp_path):
    import_features(store, save(tmp_path / "f", {"007.npy": GOOD, "c.npy": GOOD}), "clip")
    declare(store, [StageSpec("frames", {"count": 64})])
    commit_video(store, "007", stages=["frames"])
    commit_video(store, "train/c", footage=2, stages=["frames"])
    assert vidgraph.open(store).ids_with("clip") == ["007"]


@pytest.mark.parametrize(
    ("files", "name", "message"),
    [
        ({"c.npy": np.array([{"code": 1}])}, "x", r"c\.npy is not .* plain numbers"),
        ({"c.npy": GOOD * np.nan}, "x", r"c\.npy has a value that is not finite"),
        ({"c.npy": GOOD.T}, "x", r"c\.npy is float32 \(4, 3\), but .*007\.npy"),
        ({"c.npy": np.float32(1)}, "x", "at least one axis"),
        ({"d.npy": GOOD}, "x", "'train/d' or of 'val/d'"),
        ({"007.mp4.npy": GOOD}, "x", "two files"),
        ({}, "frames", "another name"),
        ({}, "../x", "cannot name a stage"),
    ],
)
def test_a_bad_file_stops_it_before_anything_is_written(store, tmp_path, files, name, message):
    before = files_of(store)
    with pytest.raises(StoreError, match=message):
        import_features(store, save(tmp_path / "f", {"007.npy": GOOD} | files), name)
    assert files_of(store) == before


def test_cut_and_unrelated_files(store, tmp_path):
    folder = save(tmp_path / "f", {"other.npy": GOOD})
    with pytest.raises(StoreError, match=r"as 007\.npy would be"):
        import_features(store, folder, "x")
    (folder / "007.npy").write_bytes((folder / "other.npy").read_bytes()[:-1])
    with pytest.raises(StoreError, match=r"007\.npy is not a whole"):
        import_features(store, folder, "x")


def test_per_frame_features_need_a_row_a_frame_and_follow_the_sampling(store, tmp_path):
    files = {"007.npy": np.ones((8, 4)), "c.npy": np.ones((7, 4))}
    folder = save(tmp_path / "f", files)
    for per_frame in None, True:
        with pytest.raises(StoreError, match=r"c\.npy has 7 rows, but its video has 8 sampled"):
            import_features(store, folder, "x", per_frame)
    assert import_features(store, folder, "free", per_frame=False).videos == 2
    import_features(store, save(folder, {"c.npy": np.ones((8, 4))}), "x", per_frame=True)
    assert vidgraph.open(store)["007"].axes("x/features") == ("frame",)
    declare(store, [StageSpec("frames", {"count": 64})])
    assert list(vidgraph.open(store)["007"]) == ["free/features"]
