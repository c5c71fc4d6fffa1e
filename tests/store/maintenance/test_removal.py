from dataclasses import replace

import pytest

import vidgraph
from support.stores import (
    SMALL,
    add_video,
    assert_holds,
    at_every_step,
    commit_video,
    declare,
    files_of,
    make_store,
    specs,
)
from vidgraph.store.errors import StoreError
from vidgraph.store.maintenance.removal import remove
from vidgraph.store.maintenance.verify import verify
from vidgraph.store.writer import Writer


def test_videos_go_in_one_step_and_leave_no_trace_in_any_lineage(tmp_path):
    written = make_store(tmp_path, ["kept", "secret"], stages=SMALL, failures={"secret": "x"})
    declare(tmp_path, [replace(specs()[0], settings={})])
    commit_video(tmp_path, "secret", seed=1)
    declare(tmp_path, specs()[:1])
    seen = []

    def check():
        store = vidgraph.open(tmp_path)
        assert_holds(store, {id: written[id] for id in store})
        assert verify(tmp_path).sound
        seen.append((store.ids, list(store.failures)))

    with at_every_step(check):
        assert remove(tmp_path, ["secret"]) == 1
    assert set(map(str, seen)) == {str((["kept", "secret"], ["secret"])), str((["kept"], []))}
    assert not any(b"secret" in data for data in files_of(tmp_path).values())
    assert remove(tmp_path, ["secret"]) == 1


def test_an_earlier_run_cannot_bring_a_video_back_but_a_later_one_can(tmp_path):
    make_store(tmp_path, ["a"], stages=SMALL)
    early = Writer(tmp_path)
    add_video(early, "a")
    remove(tmp_path, ["a"])
    early.close()
    assert vidgraph.open(tmp_path).known == 0
    again = commit_video(tmp_path, "a", stages=["frames"])
    assert_holds(vidgraph.open(tmp_path), {"a": again})


def test_an_unknown_id_removes_nothing(tmp_path):
    written = make_store(tmp_path, ["a"], stages=SMALL)
    with pytest.raises(StoreError, match="no video 'b'"):
        remove(tmp_path, ["a", "b"])
    assert_holds(vidgraph.open(tmp_path), written)
