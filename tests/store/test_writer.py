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
from support.commands import wait_for
from support.stores import (
    SMALL,
    add_video,
    assert_holds,
    at_every_step,
    commit_video,
    declare,
    files_of,
    make_store,
    only,
    parts_of,
    put,
    source_of,
    specs,
    video_arrays,
)
from vidgraph.store import writer as writing
from vidgraph.store.errors import StoreError
from vidgraph.store.format.catalogue import check_target
from vidgraph.store.format.files import Folder
from vidgraph.store.format.spec import StageSpec
from vidgraph.store.maintenance.compaction import compact
from vidgraph.store.maintenance.verify import verify
from vidgraph.store.writer import Proposal, Writer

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
        ({"objects/x": np.array([1j])}, "takes arrays"),
        ({"frames/index": np.zeros(1)}, "without their source"),
        ({"tracks/ids": np.zeros(1)}, "lacks stage frames"),
    ]:
        with pytest.raises(StoreError, match=message):
            writer.add("a", 1, arrays)
    assert writer.pending_bytes == 0


def test_a_kill_at_any_step_shows_the_old_videos_or_the_new(path):
    old = commit_video(path, "a")
    writer = Writer(path)
    new, added = add_video(writer, "a", footage=2, seed=1), add_video(writer, "b")
    seen = []
    with at_every_step(lambda: seen.append(contents(path))):
        writer.close()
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
    new = commit_video(path, "a", seed=1, stages=["objects"])
    assert_holds(vidgraph.open(path), {"a": only(old, "frames", "shots") | new})


def test_a_commit_is_one_file_and_commits_are_folded_as_they_gather(path, monkeypatch):
    monkeypatch.setattr(writing, "FOLD_COMMITS", 10)
    writer, written, before = Writer(path), {}, files_of(path)
    for number in range(25):
        written[str(number)] = add_video(writer, str(number))
        writer.commit()
        assert number or len(files_of(path)) == len(before) + 1
    wait_for(lambda: len(list(path.glob("_journal/*-*"))) == 5)
    assert len(parts_of(path, "objects")) == 2
    assert_holds(vidgraph.open(path), written)


def test_the_tasks_of_an_array_list_their_videos_once(path):
    for writer in [Writer(path) for _ in range(3)]:
        writer.enlist([(id, source_of(id)) for id in "ab"])
    store = vidgraph.open(path)
    assert (store.known, store.ids, len(list(path.glob("_journal/*-*")))) == (2, [], 1)


def test_a_stage_computed_from_an_outdated_record_does_not_count(path):
    old = commit_video(path, "a")
    record = vidgraph.open(path)["a"]
    record["objects/boxes"]
    new = commit_video(path, "a", seed=1, stages=["objects", "tracks"])
    late = Writer(path)
    put(late, "a", only(old, "tracks"), stored=record)
    late.commit()
    assert_holds(vidgraph.open(path), {"a": old | new})


def test_the_later_run_wins_whatever_the_clocks_say(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: 4 * 10**18)
        commit_video(path, "a", footage=1)
    stale = Writer(path)
    add_video(stale, "b")
    stale.commit()
    newest = commit_video(path, "a", footage=3, seed=3)
    for _ in range(20):
        add_video(stale, "a", footage=2, seed=2)
    stale.commit()
    assert [vidgraph.open(path)[id].footage for id in "ab"] == [3, 1]
    assert contents(path)["a"] == as_contents(a=newest)["a"]


def test_replacing_a_stage_hides_its_dependents_in_one_step_and_can_be_undone(path):
    old = commit_video(path, "a")
    stale, seen = Writer(path, Proposal([SPECS["objects"]], SPECS)), []
    with at_every_step(lambda: seen.append(contents(path))):
        declare(path, [replace(SPECS["objects"], settings={"count": 9})])
    kept = only(old, "frames", "shots")
    assert all(state in (as_contents(a=old), as_contents(a=kept)) for state in seen)

    late = add_video(stale, "b")
    with pytest.raises(StoreError, match="other settings by another run"):
        stale.commit()
    new = commit_video(path, "a", seed=1, stages=["objects", "tracks"])
    assert_holds(vidgraph.open(path), {"a": kept | new, "b": only(late, "frames", "shots")})
    declare(path, [SPECS["objects"]])
    assert_holds(vidgraph.open(path), {"a": old, "b": late})


def test_a_proposal_is_adopted_with_its_first_result(path):
    old = commit_video(path, "a")
    tracks = replace(SPECS["tracks"], settings={"new": 1})
    writer = Writer(path, Proposal([tracks], SPECS))
    writer.fail("a", "tracks", "no good")
    writer.commit()
    assert_holds(vidgraph.open(path), {"a": old})
    assert not vidgraph.open(path).failures
    new = add_video(writer, "a", seed=1, stages=["tracks"], stored=vidgraph.open(path)["a"])
    writer.commit()
    assert_holds(vidgraph.open(path), {"a": old | new})
    assert vidgraph.open(path).stages["tracks"] == tracks


def test_a_failure_stands_until_its_own_stage_succeeds(path):
    early, writer = Writer(path), Writer(path)
    commit_video(path, "done")
    for id in "done", "retried", "cleared", "twice":
        writer.fail(id, "shots", "first")
    writer.fail("twice", "shots", "second")
    writer.fail("twice", "objects", "third")
    writer.commit()
    add_video(early, "retried")
    early.clear("cleared", "shots")
    early.commit()
    commit_video(path, "done", stages=["tracks"])
    assert vidgraph.open(path).failures == {"done": "first", "twice": "second; third"}
    commit_video(path, "done", stages=["shots"])
    assert list(vidgraph.open(path).failures) == ["twice"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("room", [0, 1, 9, 22, 44])
def test_a_full_disk_is_a_clear_error_and_loses_nothing(path, monkeypatch, room):
    old = commit_video(path, "a")
    writer, create, left = Writer(path), Folder._create, iter(range(room))
    new = add_video(writer, "b")

    def fill_up(folder, file):
        return Path("/dev/full").open("wb") if next(left, None) is None else create(folder, file)

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="disk or quota is full"):
        patch.setattr(Folder, "_create", fill_up)
        writer.close()
    assert_holds(vidgraph.open(path), {"a": old, "b": new} if room else {"a": old})
    assert verify(path).sound
    writer.close()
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
        put(writer, id, {"frames/large": features})
        writer.commit()
    assert compact(path).parts_after == 2 and verify(path).sound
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
