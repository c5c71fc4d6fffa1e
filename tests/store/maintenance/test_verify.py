import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import vidgraph
from support.stores import (
    SMALL,
    assert_holds,
    commit_video,
    declare,
    files_of,
    flip,
    make_store,
    only,
    parts_of,
    put,
    video_arrays,
)
from vidgraph.store.format import streaming
from vidgraph.store.format.files import Folder
from vidgraph.store.format.spec import StageSpec
from vidgraph.store.maintenance import verify as verifying
from vidgraph.store.maintenance.compaction import compact
from vidgraph.store.maintenance.verify import verify
from vidgraph.store.writer import Writer


def cut(file):
    os.truncate(file, file.stat().st_size // 2)


def alter(file):
    flip(file, file.stat().st_size // 2)


def rerun(path, written):
    """Make what is missing, as the pipeline does. Returns the stages made of each video."""
    store, writer, made = vidgraph.open(path), Writer(path), {}
    for id, arrays in written.items():
        if stages := [stage for stage in store.stages if id not in store.ids_with(stage)]:
            put(writer, id, only(arrays, *stages), stored=store.get(id))
            made[id] = stages
    writer.close()
    return made


def test_a_sound_store_is_not_written_to(tmp_path):
    make_store(tmp_path, 3, failures={"bad": "no video"})
    before, findings = files_of(tmp_path), verify(tmp_path)
    assert findings.sound and findings.videos == 3 and files_of(tmp_path) == before


def test_one_altered_byte_costs_one_video_its_stage_and_dependents(tmp_path):
    written = make_store(tmp_path, 3, stages=SMALL)
    alter(parts_of(tmp_path, "objects")[0] / "features/c.0.0.0")
    before = files_of(tmp_path)
    assert list(verify(tmp_path).damaged) == ["video001"] and files_of(tmp_path) == before
    for repair in True, False:
        assert list(verify(tmp_path, repair).damaged) == ["video001"]
    store = vidgraph.open(tmp_path)
    assert "features/c.0.0.0 is altered" in store.failures["video001"]
    assert rerun(tmp_path, written) == {"video001": ["objects", "tracks"]}
    assert verify(tmp_path).sound and vidgraph.open(tmp_path).failures == {}
    compact(tmp_path)
    assert_holds(vidgraph.open(tmp_path), written)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("harm", [Path.unlink, cut, alter, lambda file: flip(file, -1)])
def test_harm_to_any_file_of_a_part_is_found_and_repaired(tmp_path, harm):
    clean = tmp_path / "clean"
    written = make_store(clean, 3, per_part=2, stages=["frames", "appearance"])
    parts = [parts_of(clean, stage)[0] for stage in ("frames", "appearance")]
    files = [file for part in parts for file, data in files_of(part).items() if data]
    assert len(files) == 15
    for number, file in enumerate(files):
        path = shutil.copytree(clean, tmp_path / str(number))
        harm(path / file.relative_to(clean))
        named = set(verify(path, repair=True).damaged)
        assert named and named <= {"video000", "video001"}, file
        assert set(rerun(path, written)) == named, file
        assert_holds(vidgraph.open(path), written)
        assert verify(path).sound, file


def test_a_lost_marker_warns_readers_but_an_unfinished_part_does_not(tmp_path, recwarn):
    make_store(tmp_path, 2, per_part=1, stages=["frames"])
    part = parts_of(tmp_path, "frames")[0]
    (part / "zarr.json").unlink()
    with pytest.warns(UserWarning, match="zarr.json is missing.*verify"):
        assert vidgraph.open(tmp_path).ids_with("frames") == ["video001"]
    (part / "_index/committed").unlink()
    findings = verify(tmp_path)
    assert findings.sound and findings.lacking == {"video000": ["frames"]}
    assert not recwarn


def test_an_older_version_does_not_come_back(tmp_path):
    make_store(tmp_path, ["a"], stages=SMALL)
    commit_video(tmp_path, "a", footage=2, seed=1)
    flip(parts_of(tmp_path, "frames")[1] / "index/c.0")
    assert list(verify(tmp_path, repair=True).damaged) == ["a"]
    assert not list(vidgraph.open(tmp_path)["a"])
    compact(tmp_path)
    assert not list(vidgraph.open(tmp_path)["a"]) and not verify(tmp_path).sound


@pytest.mark.filterwarnings("ignore:Videos may be left out")
@pytest.mark.parametrize("file", ["objects/zarr.json", "frames/zarr.json", "vectors/labels/c.0.0"])
@pytest.mark.parametrize("harm", [Path.unlink, alter])
def test_a_damaged_stage_comes_back_when_declared_again(tmp_path, file, harm):
    written = make_store(tmp_path, 1)
    harm(tmp_path / file)
    assert file in verify(tmp_path, repair=True).faults[0]
    make_store(tmp_path, 0)
    assert_holds(vidgraph.open(tmp_path), written)
    assert verify(tmp_path).sound


def test_a_damaged_list_of_failures_is_removed(tmp_path):
    make_store(tmp_path, 1, stages=["frames"], failures={"bad": "no video"})
    alter(parts_of(tmp_path, "_failures")[0] / "_notes/zarr.json")
    assert "_notes" in verify(tmp_path, repair=True).faults[0]
    assert verify(tmp_path).sound and vidgraph.open(tmp_path).failures == {}


def test_rows_that_straddle_blocks_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "BLOCK", 16)
    declare(tmp_path, [StageSpec("frames")])
    writer, lengths = Writer(tmp_path), [0, 16, 0, 5, 40, 0, 3, 0]
    for id, length in enumerate(lengths):
        put(writer, str(id), {"frames/x": np.arange(length, dtype=np.uint8)})
    writer.close()
    assert verify(tmp_path).sound
    for offset in 15, 33:
        flip(parts_of(tmp_path, "frames")[0] / "x/c.0", offset)
    assert list(verify(tmp_path).damaged) == ["1", "4"]


def test_a_compaction_meanwhile_is_not_taken_for_damage(tmp_path, monkeypatch):
    make_store(tmp_path, 3, per_part=1, stages=SMALL)
    check = verifying.check_envelope
    monkeypatch.setattr(
        verifying, "check_envelope", lambda *args: (compact(tmp_path), check(*args))
    )
    assert verify(tmp_path).sound and len(parts_of(tmp_path, "frames")) == 1


def test_a_store_that_cannot_be_written_is_still_reported_on(tmp_path, monkeypatch):
    make_store(tmp_path, 1, stages=["frames"])
    flip(parts_of(tmp_path, "frames")[0] / "index/c.0")

    def refuse(folder, path):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(Folder, "_create", refuse)
    assert list(verify(tmp_path).damaged) == ["video000"]


@pytest.mark.filterwarnings("ignore:Videos may be left out")
@pytest.mark.parametrize("repair", [False, True])
def test_a_half_finished_copy_is_whole_once_copying_goes_on(tmp_path, repair):
    written = make_store(tmp_path / "whole", 4, per_part=2, stages=SMALL)
    copy = shutil.copytree(tmp_path / "whole", tmp_path / "copy")
    (parts_of(copy, "objects")[0] / "boxes/c.0.0.0").unlink()
    (parts_of(copy, "frames")[1] / "zarr.json").unlink()
    assert len(verify(copy, repair).damaged) == 4
    shutil.copytree(tmp_path / "whole", copy, dirs_exist_ok=True)
    assert_holds(vidgraph.open(copy), written)


@pytest.mark.filterwarnings("ignore:Videos may be left out")
@pytest.mark.parametrize("harm", [shutil.rmtree, lambda part: alter(part / "_index/c.0.0")])
def test_a_lost_list_of_videos_is_restored_from_their_frames(tmp_path, harm):
    written = make_store(tmp_path, 4, per_part=2, stages=SMALL)
    harm(parts_of(tmp_path, "_videos")[0])
    assert not verify(tmp_path, repair=True).sound
    assert_holds(vidgraph.open(tmp_path), written)
    assert verify(tmp_path).sound


@pytest.mark.filterwarnings("ignore:Videos may be left out")
@pytest.mark.parametrize("harm", [cut, alter, lambda file: flip(file, 20)])
def test_damage_in_the_journal_is_found_and_repaired(tmp_path, harm):
    written = make_store(tmp_path, 2, width=2048, stages=SMALL)
    writer = Writer(tmp_path)
    written["new"] = only(video_arrays("new", width=2048), *SMALL)
    put(writer, "new", written["new"])
    writer.commit()
    harm(next(tmp_path.glob("_journal/*-*")))
    assert not verify(tmp_path, repair=True).sound
    assert list(rerun(tmp_path, written)) == ["new"]
    assert_holds(vidgraph.open(tmp_path), written)
    assert verify(tmp_path).sound
