from contextlib import suppress
from dataclasses import replace

import pytest

import vidgraph
from support.stores import (
    SMALL,
    add_video,
    assert_holds,
    assert_holds_some,
    at_every_step,
    commit_video,
    declare,
    files_of,
    flip,
    make_store,
    parts_of,
    source_of,
    specs,
)
from vidgraph.store.errors import ChangedError, DamageError, StoreError
from vidgraph.store.format import merging
from vidgraph.store.format.files import TEMPORARY
from vidgraph.store.maintenance.compaction import compact
from vidgraph.store.maintenance.verify import verify
from vidgraph.store.writer import Writer

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_parts_are_merged_and_outdated_rows_dropped(tmp_path):
    written = make_store(tmp_path, 5, per_part=2, stages=SMALL, failures={"a": "x", "b": "y"})
    written["a"] = commit_video(tmp_path, "a")
    written["video001"] = commit_video(tmp_path, "video001", footage=2, seed=1)
    result = compact(tmp_path)
    assert (result.parts_before, result.parts_after, result.rows_dropped) == (26, 6, 6)
    store = vidgraph.open(tmp_path)
    assert_holds(store, written)
    assert store.failures == {"b": "y"} and store["a"].source == source_of("a")
    before = files_of(tmp_path)
    compact(tmp_path)
    assert files_of(tmp_path) == before and verify(tmp_path).sound


def test_merged_parts_are_bounded(tmp_path, monkeypatch):
    written = make_store(tmp_path, 7, per_part=1, stages=["frames"])
    monkeypatch.setattr(merging, "PART_ROWS", 3)
    assert compact(tmp_path).parts_after == 6
    assert_holds(vidgraph.open(tmp_path), written)


def test_a_kill_at_any_step_loses_nothing(tmp_path):
    written = make_store(tmp_path, 2, per_part=1, stages=["frames", "shots"], failures={"b": "x"})
    written["video000"] = commit_video(tmp_path, "video000", footage=2, stages=["frames", "shots"])
    early = vidgraph.open(tmp_path)

    def check():
        assert_holds(vidgraph.open(tmp_path), written)
        assert_holds(early, written)
        assert verify(tmp_path).sound

    with at_every_step(check) as steps:
        compact(tmp_path)
    assert len(steps) > 30


def test_another_compaction_may_overtake_at_any_step(tmp_path):
    for moment in range(0, 40, 5):
        path, countdown = tmp_path / str(moment), iter(range(moment, -1000, -1))
        written = make_store(path, 2, per_part=1, stages=["frames", "shots"])
        with at_every_step(lambda: next(countdown) or compact(path)):  # noqa: B023
            compact(path)
        compact(path)
        assert_holds(vidgraph.open(path), written)
        assert len(parts_of(path, "frames")) == len(parts_of(path, "shots")) == 1


def test_compacting_at_every_step_of_a_commit_keeps_its_rows(tmp_path):
    written = make_store(tmp_path, ["old", "changed"], stages=SMALL)
    writer = Writer(tmp_path)
    written["new"] = add_video(writer, "new")
    written["changed"] = add_video(writer, "changed", footage=2, seed=1)
    stored = vidgraph.open(tmp_path)["old"]
    written["old"] |= add_video(writer, "old", seed=1, stages=["objects", "tracks"], stored=stored)
    with at_every_step(lambda: compact(tmp_path)):
        writer.close()
    assert_holds(vidgraph.open(tmp_path), written)


def test_an_earlier_reader_follows_moved_rows_and_never_mixes_versions(tmp_path):
    written = make_store(tmp_path, ["a", "b"], per_part=1, stages=SMALL)
    store, unused = vidgraph.open(tmp_path), vidgraph.open(tmp_path)
    a, b = store["a"], store["b"]
    assert len(a) == len(b)
    written["b"] = commit_video(tmp_path, "b", footage=2, seed=1)
    commit_video(tmp_path, "c")
    compact(tmp_path)
    assert a["objects/boxes"].tobytes() == written["a"]["objects/boxes"].tobytes()
    with pytest.raises(ChangedError, match="Open the store again"):
        b["objects/boxes"]
    assert_holds(store, written)
    with pytest.raises(ChangedError):
        dict(unused["b"])
    assert_holds(unused, written)


def test_an_earlier_reader_is_not_given_a_replaced_stage(tmp_path):
    written = make_store(tmp_path, ["a"], stages=["frames", "objects"])
    store = vidgraph.open(tmp_path)
    record = store["a"]
    assert "objects/labels" in record
    declare(tmp_path, [replace(store.stages["objects"], vocabulary={"labels": ["other"]})])
    commit_video(tmp_path, "a", seed=1, stages=["objects"])
    assert record["objects/labels"].tobytes() == written["a"]["objects/labels"].tobytes()
    compact(tmp_path)
    with pytest.raises(ChangedError):
        record["objects/labels"]
    assert "objects/labels" not in store["a"]


def test_damage_is_not_laundered(tmp_path):
    make_store(tmp_path, 2, per_part=1, stages=SMALL)
    flip(parts_of(tmp_path, "objects")[1] / "boxes/c.0.0.0")
    with pytest.raises(DamageError, match="boxes"):
        compact(tmp_path)
    assert [len(parts_of(tmp_path, stage)) for stage in SMALL] == [1, 1, 2, 1]
    assert list(verify(tmp_path, repair=True).damaged) == ["video001"]
    compact(tmp_path)
    assert vidgraph.open(tmp_path).ids_with("objects") == ["video000"]


def test_old_debris_goes_and_a_writer_that_slept_commits_nothing_partial(tmp_path):
    make_store(tmp_path, 0, stages=SMALL)
    writer = Writer(tmp_path)
    arrays = add_video(writer, "a")
    with suppress(StoreError), at_every_step(lambda: compact(tmp_path, grace=0)):
        writer.close()
    assert_holds(vidgraph.open(tmp_path), {"a": arrays})
    writer.close()
    (tmp_path / "frames" / f"{TEMPORARY}1").write_text("")
    (tmp_path / "frames/notes.txt").write_text("a user's")
    assert [compact(tmp_path).debris, compact(tmp_path, grace=0).debris] == [0, 1]
    assert (tmp_path / "frames/notes.txt").exists()
    assert_holds(vidgraph.open(tmp_path), {"a": arrays})


def test_replaced_rows_stay_with_their_inputs_until_their_replacements_exist(tmp_path):
    written = make_store(tmp_path, ["done", "failed", "waiting"], stages=SMALL)
    old, new = specs()[0], replace(specs()[0], settings={"count": 9})

    def undone():
        compact(tmp_path)
        declare(tmp_path, [old])
        found = vidgraph.open(tmp_path).ids_with("tracks")
        assert_holds_some(vidgraph.open(tmp_path), {id: written[id] for id in found})
        declare(tmp_path, [new])
        return found

    declare(tmp_path, [new])
    commit_video(tmp_path, "done", seed=1)
    commit_video(tmp_path, "failed", seed=1, stages=["frames", "shots"])
    writer = Writer(tmp_path)
    writer.fail("failed", "objects", "too dark")
    writer.close()
    assert undone() == ["done", "failed", "waiting"]
    commit_video(tmp_path, "waiting", seed=1)
    assert undone() == ["failed"]
    commit_video(tmp_path, "failed", seed=1)
    assert undone() == []


def test_it_stops_if_a_redo_is_undone_meanwhile(tmp_path):
    written = make_store(tmp_path, 1, stages=["frames"])
    declare(tmp_path, [replace(specs()[0], settings={"count": 9})])
    commit_video(tmp_path, "video000", seed=1, stages=["frames"])
    with pytest.raises(ChangedError), at_every_step(lambda: declare(tmp_path, specs()[:1])):
        compact(tmp_path)
    assert_holds(vidgraph.open(tmp_path), written)
