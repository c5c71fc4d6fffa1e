"""Stores of every released format keep opening. The archives are never written again."""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import vidgraph
from vidgraph.store.maintenance.verify import verify

ARCHIVES = sorted(Path(__file__).with_name("released").glob("*.tar.xz"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_released_store_opens_whole(archive, tmp_path):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    store = vidgraph.open(tmp_path / "store.zarr")
    found = {f"{i}|{name}": array for i in store for name, array in store[i].items()}
    found |= {f"|{name}": table for name, table in store.tables.items()}
    with np.load(tmp_path / "arrays.npz") as expected:
        assert found.keys() == set(expected)
        for name, array in found.items():
            np.testing.assert_array_equal(array, expected[name], name, strict=True)
    assert store.failures == {"bad": "cut short"}
    assert verify(store.url).sound
