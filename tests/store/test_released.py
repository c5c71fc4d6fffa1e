"""Stores of every released format keep opening. The archives are never written again.

`format-1` has every stage, with made-up arrays. `format-1-extracted` is from a real run, and has
the videos with their times.
"""

import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import xarray

import vidgraph
from support.commands import contents, run, write_clip
from support.stores import at_every_step, files_of
from vidgraph.manifests.errors import ManifestError
from vidgraph.store.maintenance.compaction import compact
from vidgraph.store.maintenance.copying import copy
from vidgraph.store.maintenance.verify import verify
from vidgraph.store.writer import Writer

ARCHIVES = sorted(Path(__file__).with_name("released").glob("*.tar.xz"))


def unpack(archive, folder):
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return folder / "store.zarr"


def assert_whole(path):
    store = vidgraph.open(path)
    found = {f"{i}|{name}": array for i in store for name, array in store[i].items()}
    found |= {f"|{name}": table for name, table in store.tables.items()}
    with np.load(path.with_name("arrays.npz")) as expected:
        assert found.keys() == set(expected)
        for name, array in found.items():
            np.testing.assert_array_equal(array, expected[name], name, strict=True)
    assert store[store.ids[0]].axes("objects/boxes") == ("frame", "slot")
    assert verify(path).sound
    return store


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_released_store_opens_whole_as_it_is_and_after_any_upkeep(archive, tmp_path):
    path = unpack(archive, tmp_path)
    before = files_of(path)
    assert list(assert_whole(path).failures) == ["bad"]
    copy([path], tmp_path / "copy.zarr")
    assert_whole(tmp_path / "copy.zarr")
    assert files_of(path) == before
    with at_every_step(lambda: assert_whole(path)):
        Writer(path)
    compact(path)
    assert list(assert_whole(path).failures) == ["bad"]
    assert "objects" in xarray.open_datatree(path, engine="zarr", consolidated=False)


@pytest.fixture
def store(tmp_path):
    return unpack(Path(__file__).with_name("released") / "format-1-extracted.tar.xz", tmp_path)


def test_format_1_grows_and_its_features_are_never_computed_again(store, tmp_path):
    videos = tmp_path / "videos"
    features = files_of(store / "objects") | files_of(store / "appearance")
    write_clip(videos / "new.mp4", 5)
    outcome = vidgraph.extract(videos, store, redo="shots,tracks,graph")
    assert not outcome.failures and vidgraph.open(store).ids_with("graph") == ["a", "b", "new"]
    assert vidgraph.open(store)["a"].axes("appearance_i3d/features") == ()

    before = contents(store)
    copied = shutil.copytree(videos, tmp_path / "copied", copy_function=shutil.copy)
    shutil.rmtree(videos)
    assert vidgraph.extract(copied, store).complete == 3
    for count, extracted in (3, 3), (2, 0):
        settings = {"objects.count": count}
        assert vidgraph.extract([], store, settings=settings, redo="objects").extracted == extracted
    assert contents(store) == before
    now = set(files_of(store).values())
    assert all(data in now for file, data in features.items() if file.name != "zarr.json")


def test_a_file_that_format_1_cannot_tell_is_refused_until_it_is_vouched_for(store, tmp_path):
    os.utime(tmp_path / "videos/a.mp4", (5, 5))
    with pytest.raises(ManifestError, match=r"no hash(.|\n)*a\.mp4(.|\n)*--same-footage"):
        vidgraph.extract(tmp_path / "videos", store)
    assert "2 already done" in run("extract", tmp_path / "videos", "-o", store, "--same-footage")
    assert vidgraph.extract(tmp_path / "videos", store).complete == 2
    assert_whole(store)
