"""The whole life of a store behind fsspec URLs."""

from dataclasses import replace

import fsspec
import pytest
import zarr
from torch.utils.data import DataLoader

import vidgraph
from support.s3 import new_bucket
from support.stores import assert_holds, commit_video, declare, make_store, specs
from vidgraph.store.errors import DamageError, StoreError
from vidgraph.store.format.catalogue import check_target
from vidgraph.store.maintenance.compaction import compact
from vidgraph.store.maintenance.summary import summarise
from vidgraph.store.maintenance.verify import verify
from vidgraph.store.writer import Writer

STAGES = ["frames", "appearance"]


@pytest.fixture(params=["s3", "memory"])
def url(request, tmp_path):
    root = new_bucket() if request.param == "s3" else f"memory://{tmp_path.name}"
    return f"{root}/my [1] store.zarr"


def test_write_read_compact_and_repair(url):
    assert not check_target(url)
    written = make_store(url, 2, per_part=1, stages=STAGES, failures={"bad": "no video"})
    early = vidgraph.open(url)
    assert_holds(early, written)
    assert compact(url).parts_after == 4
    assert_holds(early, written)
    assert summarise(vidgraph.open(url))["failed"] == 1
    [(_, part)] = zarr.open_group(url, mode="r")["appearance"].groups()
    assert part["features"][:8].tobytes() == written["video000"]["appearance/features"].tobytes()

    system, root = fsspec.core.url_to_fs(url)
    chunk = f"{root}/{part.path}/features/c.0.0"
    system.pipe_file(chunk, system.cat_file(chunk)[:10])
    for id in written:
        with pytest.raises(DamageError, match="cut short"):
            early[id]["appearance/features"]
    system.rm_file(chunk)
    with pytest.raises(DamageError, match="missing"):
        early["video000"]["appearance/features"]
    assert list(verify(url, repair=True).damaged) == list(written)
    for id in written:
        commit_video(url, id, stages=["appearance"])
    assert_holds(vidgraph.open(url), written)
    assert verify(url).sound


def test_replaced_parts_move_aside_and_back(url):
    written = make_store(url, 1, stages=STAGES)
    for stage, shown in (replace(specs()[2], settings={}), 0), (specs()[2], 1):
        declare(url, [stage])
        Writer(url).close()
        fsspec.filesystem("s3").clear_instance_cache()  # Zarr's listings are cached
        assert len(list(zarr.open_group(url, mode="r")["appearance"].groups())) == shown
    assert_holds(vidgraph.open(url), written)
    assert verify(url).sound


def test_what_is_not_ours_is_left_alone(url):
    system, root = fsspec.core.url_to_fs(url)
    system.pipe_file(f"{root}/thesis.tex", b"years of work")
    for target in url, f"{url}/thesis.tex":
        with pytest.raises(StoreError):
            make_store(target, 1)
    assert system.find(root) == [f"{root}/thesis.tex"]


def test_a_bucket_that_is_not_there_is_not_made():
    url = f"{new_bucket()}-absent/store"
    with pytest.raises(StoreError, match="cannot write"):
        make_store(url, 1)


def test_forked_workers_read_from_s3():
    url = f"{new_bucket()}/store"
    written = make_store(url, 4, stages=STAGES)
    dataset = vidgraph.Dataset(url, ["id", "appearance/features"])
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 120}
    batches = list(DataLoader(dataset, 2, collate_fn=vidgraph.collate, **options))
    assert [id for batch in batches for id in batch["id"]] == list(written)
    found = batches[1]["appearance/features"][1].numpy()
    assert found.tobytes() == written["video003"]["appearance/features"].tobytes()
