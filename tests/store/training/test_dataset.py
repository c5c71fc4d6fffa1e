import os

import numpy as np
import psutil
import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler

import vidgraph
from support.stores import SMALL, commit_video, make_store, put
from vidgraph.store.errors import StoreError
from vidgraph.store.maintenance.compaction import compact
from vidgraph.store.training import buffers
from vidgraph.store.training.arranging import relative_boxes
from vidgraph.store.writer import Writer

IDS = ["video000", "video001", "video002", "video003"]
GRAPH = ["graph/edge_index", "graph/edge_type", "graph/edge_weight", "graph/adjacency"]


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    path = tmp_path_factory.mktemp("dataset")
    return path, make_store(path, IDS, frames=[8, 10, 1, 4], per_part=3, failures={"bad": "cut"})


def same(tensor, array):
    np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


def test_items_are_the_chosen_arrays_of_the_chosen_ids_in_order(full):
    ids = ["video003", "video000", "video003"]
    dataset = vidgraph.Dataset(full[0], ["objects/features", "objects/valid"], ids)
    assert len(dataset) == 3 and vidgraph.Dataset(full[0], ["frames/size"]).ids == IDS
    for id, item in zip(ids, dataset, strict=True):
        assert list(item) == ["objects/features", "objects/valid"]
        for name, tensor in item.items():
            same(tensor, full[1][id][name])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ids": ["video000", "nope"]}, "does not have video 'nope'"),
        ({"ids": ["bad"]}, "'bad' failed.*cut"),
        ({"ids": [7]}, "ids are text"),
        ({"ids": []}, "empty"),
        ({"arrays": ["objects/feature"]}, "Did you mean 'objects/features'"),
        ({"top": 7}, "6 slots"),
    ],
)
def test_mistakes_are_errors_when_it_is_built(full, options, message):
    with pytest.raises(StoreError, match=message):
        vidgraph.Dataset(full[0], **{"arrays": ["objects/boxes"]} | options)


def test_it_takes_every_video_that_has_the_arrays_and_counts_the_others(tmp_path):
    make_store(tmp_path, 1, stages=SMALL)
    commit_video(tmp_path, "half", stages=["frames", "objects"])
    writer = Writer(tmp_path)
    writer.fail("half", "shots", "too dark")
    writer.close()
    assert vidgraph.Dataset(tmp_path, ["objects/boxes"]).ids == ["half", "video000"]
    assert vidgraph.Dataset(tmp_path, ["objects/boxes"], ["half"]).left_out == 0
    with pytest.warns(UserWarning, match="1 of the 2 videos .* lack tracks/slots"):
        dataset = vidgraph.Dataset(tmp_path, ["objects/boxes"], clips=True)
    assert (dataset.ids, dataset.left_out) == (["video000"], 1)
    with pytest.raises(StoreError, match=r"no tracks/slots for video 'half'.*too dark"):
        vidgraph.Dataset(tmp_path, ["objects/boxes"], ["half"], clips=True)


def test_text_comes_as_lists(tmp_path):
    make_store(tmp_path, 0, stages=["frames"])
    writer, said = Writer(tmp_path), {"a": ["où", ""], "b": [], "c": ["x"]}
    for id, words in said.items():
        put(writer, id, {"frames/words": np.array(words, str)})
    writer.close()
    items = vidgraph.Dataset(tmp_path, ["frames/words"]).__getitems__([0, 1, 2])
    assert vidgraph.collate(items) == {"frames/words": list(said.values())}


@pytest.mark.parametrize("whole", [True, False])
def test_ragged_arrays_are_padded_with_masks(full, whole):
    names = ["objects/features", "keyframes/features", "tracks/ids", "graph/edges"]
    dataset = vidgraph.Dataset(full[0], ["id", *names])
    items = dataset.__getitems__(range(4)) if whole else list(dataset)
    batch = vidgraph.collate([item | {"answer": 3} for item in items])
    assert batch["id"] == IDS and batch["answer"].tolist() == [3] * 4
    assert (batch[names[0]].data_ptr() == items[0][names[0]].data_ptr()) == whole
    for name in names:
        for padded, mask, id in zip(batch[name], batch[f"{name}_mask"], IDS, strict=True):
            same(padded[mask], full[1][id][name])
            assert (padded[~mask] == (-1 if name == "tracks/ids" else 0)).all()


def test_items_may_be_changed_before_they_are_collated(full):
    items = vidgraph.Dataset(full[0], ["frames/index"]).__getitems__([0, 1])
    assert vidgraph.collate(items[::-1])["frames/index_mask"].sum(1).tolist() == [10, 8]
    own = torch.ones(2, 3)
    assert vidgraph.collate([{"x": own[0]}, {"x": own[1, :1]}])["x"].sum() == 4 and own.sum() == 6
    with pytest.raises(ValueError, match="Only the first axis"):
        vidgraph.collate([{"x": own}, {"x": own.T}])

    class WithAnswers(vidgraph.Dataset):
        def __getitem__(self, index):
            return super().__getitem__(index) | {"answer": index}

    loader = DataLoader(WithAnswers(full[0], ["frames/size"]), 4)
    assert next(iter(loader))["answer"].tolist() == [0, 1, 2, 3]


def test_a_slot_follows_one_object_through_its_clip(full):
    names = ["tracks/ids", "objects/features", "appearance/features", "frames/index"]
    item = vidgraph.Dataset(full[0], [*names, "tracks/slots"], top=2, clips=True)[1]
    stored, frames = full[1]["video001"], np.array([[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 9, 9]])
    assert item["objects/features"].shape == (3, 4, 2, 16)
    same(item["tracks/ids"], stored["tracks/ids"][[[0] * 4, [4] * 4, [8] * 4], :2])
    same(item["tracks/slots"], stored["tracks/slots"][frames, :2])
    same(
        item["objects/features"][1, 2], stored["objects/features"][6, stored["tracks/slots"][6, :2]]
    )
    same(item["appearance/features"], stored["appearance/features"][frames])
    same(item["frames/index"], stored["frames/index"][frames])
    top = vidgraph.Dataset(full[0], ["objects/boxes"], top=3)[0]
    same(top["objects/boxes"], full[1]["video000"]["objects/boxes"][:, :3])


def test_relative_boxes(full):
    found = relative_boxes(np.array([[20, 10, 119, 59]], np.float32), np.array([200, 100]))
    np.testing.assert_allclose(found, [[0.1, 0.1, 0.595, 0.59, 0.25]], rtol=1e-6)
    item = vidgraph.Dataset(full[0], ["objects/relative_boxes", "objects/valid"])[0]
    boxes, valid = item.values()
    assert boxes.dtype == torch.float32 and (boxes[valid] > 0).all() and not boxes[~valid].any()


@pytest.mark.parametrize(("top", "clips"), [(None, False), (3, False), (None, True), (3, True)])
def test_graphs_point_at_the_same_objects_however_they_are_arranged(full, top, clips):
    names = ["tracks/ids", "frames/index", *GRAPH]
    dataset = vidgraph.Dataset(full[0], names, top=top, clips=clips)
    batch = vidgraph.collate(dataset.__getitems__(range(4)))
    ids = batch["tracks/ids"].flatten(1, -2).numpy()
    expected, adjacency = [], np.zeros((*ids.shape, ids.shape[-1]))
    for b, stored in enumerate(full[1].values()):
        frames = batch["frames/index"][b][batch["frames/index_mask"][b]].flatten() // 10
        for place, t in enumerate(frames.tolist()):
            present = ids[b, place].tolist()
            links = np.diag(ids[b, place] >= 0).astype(float)
            for edge, score in zip(stored["graph/edges"], stored["graph/scores"], strict=True):
                ends = stored["tracks/ids"][t, edge[[1, 3]]].tolist()
                if edge[0] == t and set(ends) <= set(present):
                    i, j = map(present.index, ends)
                    links[i, j] = links[j, i] = 1
                    first = (b * ids.shape[1] + place) * ids.shape[2]
                    expected.append((first + i, first + j, edge[2], score))
            scale = np.diag([degree and degree**-0.5 for degree in links.sum(1)])
            adjacency[b, place] = scale @ links @ scale
    columns = *batch["graph/edge_index"], batch["graph/edge_type"], batch["graph/edge_weight"]
    assert batch["graph/edge_index"].dtype == torch.int64 and expected
    assert sorted(zip(*(column.tolist() for column in columns), strict=True)) == sorted(expected)
    np.testing.assert_allclose(batch["graph/adjacency"].flatten(1, -3), adjacency, atol=1e-6)


def test_videos_without_relations(tmp_path):
    make_store(tmp_path, 2, slots=1)
    batch = vidgraph.collate(
        vidgraph.Dataset(tmp_path, [*GRAPH, "graph/edges"]).__getitems__([0, 1])
    )
    assert batch["graph/edge_index"].shape == (2, 0) and batch["graph/edges"].shape == (2, 0, 4)
    assert (batch["graph/adjacency"] == 1).all()


@pytest.mark.parametrize(("context", "rank"), [("fork", 0), ("spawn", 1)])
def test_workers_and_distributed_sampler(full, context, rank):
    dataset = vidgraph.Dataset(full[0], ["id", "objects/features"])
    sampler = DistributedSampler(dataset, num_replicas=2, rank=rank)
    options = {"num_workers": 1, "multiprocessing_context": context, "sampler": sampler}
    [batch] = DataLoader(dataset, 2, collate_fn=vidgraph.collate, **options)
    assert batch["id"] == [IDS[i] for i in sampler]
    features = batch["objects/features"][0][batch["objects/features_mask"][0]]
    same(features, full[1][batch["id"][0]]["objects/features"])


@pytest.mark.parametrize("workers", [0, 1])
def test_memory_is_reused_but_never_while_a_batch_is_kept(full, monkeypatch, workers):
    monkeypatch.setattr(buffers, "LARGE", 1)
    dataset = vidgraph.Dataset(full[0], ["id", "objects/features"], IDS * 20)
    options = {"num_workers": 1, "multiprocessing_context": "fork"} if workers else {}
    loader = DataLoader(dataset, 2, collate_fn=vidgraph.collate, **options)
    kept, places = [], set()
    for number, batch in enumerate(loader):
        features = batch["objects/features"]
        storage = features.untyped_storage()
        places.add(os.fstat(storage._get_shared_fd()).st_ino if workers else storage.data_ptr())
        if number % 5 == 0:
            kept.append((batch["id"][0], features[0, 0].numpy()))
    assert len(places) < 20
    for id, first in kept:
        np.testing.assert_array_equal(first, full[1][id]["objects/features"][0])


def test_collating_does_not_copy_a_batch_that_was_read_whole(full, monkeypatch):
    monkeypatch.setattr(buffers, "LARGE", 1)
    items = vidgraph.Dataset(full[0], ["objects/features"]).__getitems__([0, 1])
    batch = vidgraph.collate(items)
    assert batch["objects/features"].data_ptr() == items[0]["objects/features"].data_ptr()


def test_it_keeps_no_file_open(full):
    before = psutil.Process().num_fds()
    dataset = vidgraph.Dataset(full[0], list(full[1]["video000"]))
    assert len(list(dataset)) == 4 and psutil.Process().num_fds() <= before


def test_it_reads_on_while_the_store_is_written_and_compacted(tmp_path):
    written = make_store(tmp_path, ["a", "b"], per_part=1, stages=SMALL)
    dataset = vidgraph.Dataset(tmp_path, ["objects/boxes", "tracks/ids"])
    commit_video(tmp_path, "c")
    written["b"] = commit_video(tmp_path, "b", footage=2, seed=1)
    compact(tmp_path)
    assert dataset.ids == ["a", "b"]
    for id, item in zip("ba", dataset.__getitems__([1, 0]), strict=True):
        for name, tensor in item.items():
            same(tensor, written[id][name])
