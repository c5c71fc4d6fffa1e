import multiprocessing
import os
import random
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import vidgraph
from support.stores import (
    SMALL,
    add_video,
    assert_holds,
    at_every_step,
    commit_video,
    files_of,
    make_store,
    only,
    parts_of,
    source_of,
    specs,
    video_arrays,
)
from vidgraph.store.errors import StoreError
from vidgraph.store.format.files import Folder
from vidgraph.store.format.spec import StageSpec
from vidgraph.store.maintenance.compaction import compact
from vidgraph.store.maintenance.verify import verify
from vidgraph.store.writer import Writer, check_target, declare

SPECS = {spec.name: spec for spec in specs()}


@pytest.fixture
def path(tmp_path):
    make_store(tmp_path / "store", 0, stages=SMALL)
    return tmp_path / "store"


def contents(path):
    store = vidgraph.open(path)
    return {id: {name: array.tobytes() for name, array in store[id].items()} for id in store}


def as_contents(**videos):
    return {id: {n: a.tobytes() for n, a in arrays.items()} for id, arrays in videos.items()}


@pytest.mark.parametrize("foreign", ["notes.txt", "zarr.json"])
def test_a_folder_that_is_not_ours_is_left_alone(tmp_path, foreign):
    assert not check_target(tmp_path) and not check_target(tmp_path / "absent")
    (tmp_path / foreign).write_text('{"zarr_format": 3, "node_type": "group"}')
    before = files_of(tmp_path)
    for target in tmp_path, tmp_path / foreign:
        with pytest.raises(StoreError, match=str(target)):
            declare(target, specs())
    assert files_of(tmp_path) == before


def test_many_tasks_declare_and_write_at_once(tmp_path):
    def task(number):
        return make_store(tmp_path / "store", [f"v{number}"])

    with ThreadPoolExecutor(8) as pool:
        written = {id: arrays for one in pool.map(task, range(8)) for id, arrays in one.items()}
    assert_holds(vidgraph.open(tmp_path / "store"), written)
    before = files_of(tmp_path)
    declare(tmp_path / "store", specs())
    assert files_of(tmp_path) == before and verify(tmp_path / "store").sound


def test_bad_stages_and_arrays_are_refused(path):
    with pytest.raises(StoreError, match="cannot name a stage"):
        declare(path, [StageSpec("../up")])
    with pytest.raises(StoreError, match="needs motion"):
        declare(path, [StageSpec("extra", needs=("motion",))])
    writer = Writer(path)
    for arrays, message in [
        ({"motion/features": np.zeros(1)}, "no stage"),
        ({"objects/../x": np.zeros(1)}, "not the name"),
        ({"objects/x": np.array(["a"])}, "takes arrays"),
        ({"frames/index": np.zeros(1)}, "without their source"),
        ({"tracks/ids": np.zeros(1)}, "lacks stage frames"),
    ]:
        with pytest.raises(StoreError, match=message):
            writer.add("a", 1, None, arrays)
    assert writer.pending_bytes == 0


def test_a_kill_at_any_step_shows_the_old_videos_or_the_new(path):
    old = commit_video(path, "a")
    writer = Writer(path)
    new, added = add_video(writer, "a", stamp=2, seed=1), add_video(writer, "b")
    seen = []
    with at_every_step(lambda: seen.append(contents(path))):
        writer.commit()
    before, after = as_contents(a=old), as_contents(a=new, b=added)
    assert len(seen) > 30 and seen[0] == before and seen[-1] == after
    assert all(state in (before, after) for state in seen)


def test_a_killed_writer_hides_nothing_that_another_finished(path):
    first, second = Writer(path), Writer(path)
    finished = add_video(first, "a")
    # The same source and frames, but a network's results may differ from run to run.
    rival = add_video(second, "a", seed=1)
    first.commit()
    seen = []
    with at_every_step(lambda: seen.append(contents(path))):
        second.commit()
    assert all(state in (as_contents(a=finished), as_contents(a=rival)) for state in seen)


def test_a_stage_is_never_paired_with_another_version_of_its_input(path):
    old = commit_video(path, "a")
    writer = Writer(path)
    new = add_video(writer, "a", seed=1, stages=["objects", "tracks"])
    seen = []
    with at_every_step(lambda: seen.append(contents(path))):
        writer.commit()
    between = as_contents(a=only(old | new, "frames", "shots", "objects"))
    assert between in seen
    assert all(state in (as_contents(a=old), between, as_contents(a=old | new)) for state in seen)


def test_a_stage_computed_from_an_outdated_record_does_not_count(path):
    old = commit_video(path, "a")
    record = vidgraph.open(path)["a"]
    record["objects/boxes"]
    new = commit_video(path, "a", seed=1, stages=["objects", "tracks"])
    late = Writer(path)
    late.add("a", 1, None, only(old, "tracks"), stored=record)
    late.commit()
    assert_holds(vidgraph.open(path), {"a": old | new})


def test_one_writer_adds_stage_by_stage(path):
    writer, arrays = Writer(path), {}
    for seed in 0, 1:
        for stages in ["frames"], ["shots"], ["objects"], ["tracks"]:
            arrays |= add_video(writer, "a", seed=seed, stages=stages)
            if stages != ["shots"]:
                writer.commit()
        assert_holds(vidgraph.open(path), {"a": arrays})


def test_the_later_run_wins_whatever_the_clocks_say(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: 4 * 10**18)
        commit_video(path, "a", stamp=1)
    stale = Writer(path)
    add_video(stale, "b")
    stale.commit()
    newest = commit_video(path, "a", stamp=3, seed=3)
    for _ in range(20):
        add_video(stale, "a", stamp=2, seed=2)
    stale.commit()
    assert vidgraph.open(path).stamps("tracks") == {"a": 3, "b": 1}
    assert contents(path)["a"] == as_contents(a=newest)["a"]


def test_replacing_a_stage_drops_its_dependents_in_one_step(path):
    old = commit_video(path, "a")
    stale, seen = Writer(path), []
    objects = replace(SPECS["objects"], settings={"count": 9})
    with at_every_step(lambda: seen.append(contents(path))):
        declare(path, [objects])
    kept = only(old, "frames", "shots")
    assert all(state in (as_contents(a=old), as_contents(a=kept)) for state in seen)
    assert list(vidgraph.open(path).stages) == ["frames", "objects", "shots"]
    assert parts_of(path, "objects") == parts_of(path, "tracks") == []

    add_video(stale, "b")
    with pytest.raises(StoreError, match="replaced by another run"):
        stale.commit()
    with pytest.raises(StoreError, match="stage objects"):
        Writer(path, [SPECS["objects"]])
    declare(path, [objects, SPECS["tracks"]])
    new = commit_video(path, "a", seed=1, stages=["objects", "tracks"])
    assert_holds(vidgraph.open(path), {"a": kept | new})


def test_a_commit_that_overlaps_a_replacement_shows_nothing_old(path):
    stale = Writer(path)
    arrays = add_video(stale, "a")
    with at_every_step(lambda: declare(path, [replace(SPECS["tracks"], settings={"new": 1})])):
        stale.commit()
    assert_holds(vidgraph.open(path), {"a": only(arrays, "frames", "shots", "objects")})
    assert compact(path).debris == 1


def test_a_failure_stands_until_a_later_success(path):
    early, writer = Writer(path), Writer(path)
    commit_video(path, "done")
    for id in "done", "retried", "cleared", "twice":
        writer.fail(id, "x.mp4", "first")
    writer.fail("twice", "x.mp4", "second")
    writer.commit()
    assert len(vidgraph.open(path).failures) == 4
    add_video(early, "retried")
    early.clear("cleared")
    early.commit()
    assert vidgraph.open(path).failures == {"done": "first", "twice": "second"}
    commit_video(path, "done", stages=["tracks"])
    assert vidgraph.open(path).failures == {"twice": "second"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("room", [0, 9, 22, 44])
def test_a_full_disk_is_a_clear_error_and_loses_nothing(path, monkeypatch, room):
    old = commit_video(path, "a")
    writer, create, left = Writer(path), Folder._create, iter(range(room))
    new = add_video(writer, "b")

    def fill_up(folder, file):
        return Path("/dev/full").open("wb") if next(left, None) is None else create(folder, file)

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="disk or quota is full"):
        patch.setattr(Folder, "_create", fill_up)
        writer.commit()
    assert_holds(vidgraph.open(path), {"a": old})
    assert verify(path).sound
    writer.commit()
    assert_holds(vidgraph.open(path), {"a": old, "b": new})


def test_data_is_flushed_before_its_marker_appears(path, monkeypatch):
    flushed, early = set(), []
    monkeypatch.setattr(os, "fsync", lambda file: flushed.add(os.fstat(file).st_ino))

    def check():
        for part in parts_of(path, "objects"):
            if (part / "zarr.json").exists():
                nodes = [n for n in [part, *part.rglob("*")] if n.name != "committed"]
                early.extend(node for node in nodes if node.stat().st_ino not in flushed)

    with at_every_step(check):
        commit_video(path, "a")
    assert flushed and not early


def test_large_arrays_are_not_copied(path):
    features = np.ones((100, 1 << 20), np.uint8)
    tracemalloc.start()
    for id in "ab":
        writer = Writer(path)
        writer.add(id, 1, source_of(id), {"frames/large": features})
        writer.commit()
    assert compact(path).parts_after == 1 and verify(path).sound
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < features.nbytes / 2


def _resume(path, ids):
    store = vidgraph.open(path)
    for id in ids:
        if id not in store:
            commit_video(path, id)


def _keep_compacting(path):
    while True:
        compact(path)


@pytest.mark.filterwarnings("error::UserWarning")
def test_killing_two_writers_and_a_compactor_at_random(path):
    ids, rng = [f"v{i}" for i in range(20)], random.Random(0)
    clean = as_contents(**{id: only(video_arrays(id), *SMALL) for id in ids})
    jobs = [(_resume, (path, ids)), (_resume, (path, ids[::-1])), (_keep_compacting, (path,))]
    had = set()
    for _ in range(10):
        context = multiprocessing.get_context("fork")
        processes = [context.Process(target=job, args=args) for job, args in jobs]
        for process in processes:
            process.start()
        for process in rng.sample(processes, 3):
            time.sleep(rng.uniform(0, 0.08))
            process.kill()
            process.join()
        assert {process.exitcode for process in processes} <= {0, -9}
        now = contents(path)
        assert had <= now.keys() and all(now[id] == clean[id] for id in now)
        had = set(now)
    _resume(path, ids)
    compact(path, grace=0)
    assert contents(path) == clean and verify(path).sound
    assert [len(parts_of(path, stage)) for stage in SMALL] == [1] * 4
