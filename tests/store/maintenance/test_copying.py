import shutil

import numpy as np
import pytest

import vidgraph
from support.s3 import new_bucket
from support.stores import SMALL, assert_holds, at_every_step, commit_video, make_store, only
from vidgraph.store.errors import StoreError
from vidgraph.store.maintenance.copying import copy
from vidgraph.store.maintenance.verify import verify


@pytest.mark.parametrize("remote", [False, True])
def test_a_subset_has_those_videos_and_stages_and_what_they_need(tmp_path, remote):
    written = make_store(tmp_path / "all", 5, per_part=2)
    target, ids = f"{new_bucket()}/new" if remote else tmp_path / "new", ["video003", "video000"]
    assert copy([tmp_path / "all"], target, ids, ["tracks"]) == 2
    assert_holds(vidgraph.open(target), {id: only(written[id], *SMALL) for id in ids})
    assert vidgraph.open(target)[ids[0]].source == vidgraph.open(tmp_path / "all")[ids[0]].source
    assert verify(target).sound


def test_stores_are_joined_with_their_tables_and_without_repeats(tmp_path):
    first = make_store(tmp_path / "1", ["a", "both"], stages=SMALL)
    second = make_store(tmp_path / "2", ["b", "both"])
    assert copy([tmp_path / "1", tmp_path / "2"], tmp_path / "new") == 3
    joined, tables = vidgraph.open(tmp_path / "new"), vidgraph.open(tmp_path / "2").tables
    assert_holds(joined, first | second)
    np.testing.assert_array_equal(joined.tables["vectors/labels"], tables["vectors/labels"])


def test_a_stage_is_never_joined_to_another_stores_version_of_its_input(tmp_path):
    make_store(tmp_path / "1", 0, stages=SMALL)
    make_store(tmp_path / "2", ["a"], stages=SMALL)
    own = commit_video(tmp_path / "1", "a", seed=1, stages=["frames", "objects"])
    copy([tmp_path / "1", tmp_path / "2"], tmp_path / "new")
    video = vidgraph.open(tmp_path / "new")["a"]
    assert (video["objects/boxes"] == own["objects/boxes"]).all()
    assert "shots/start" in video and "tracks/ids" not in video


def test_other_settings_other_footage_and_unknown_ids_are_refused_first(tmp_path):
    make_store(tmp_path / "1", ["a"], stages=SMALL)
    make_store(tmp_path / "2", ["b"], stages=SMALL, slots=3, clip_length=2)
    make_store(tmp_path / "3", 0, stages=SMALL)
    commit_video(tmp_path / "3", "a", footage=2)
    for other, ids, message in [
        ("2", None, r"objects\.count is 6 in .*1 and 3 in .*2\n  tracks\.clip_length"),
        ("3", None, "'a' is .* not known to be the same footage"),
        ("3", ["b"], "'b' is not in"),
    ]:
        with pytest.raises(StoreError, match=message):
            copy([tmp_path / "1", tmp_path / other], tmp_path / "new", ids)
        assert not (tmp_path / "new").exists()


def test_a_copy_that_is_killed_shows_no_video_in_part_and_goes_on(tmp_path):
    stages, target = ["frames", "shots"], tmp_path / "new"
    written = make_store(tmp_path / "all", 2, stages=stages)

    def check():
        killed = shutil.copytree(target, tmp_path / "killed") if target.exists() else None
        if killed and (killed / "zarr.json").exists():
            assert_holds(store := vidgraph.open(killed), written if len(store) else {})
        copy([tmp_path / "all"], tmp_path / "killed")
        assert_holds(vidgraph.open(tmp_path / "killed"), written)
        shutil.rmtree(tmp_path / "killed")

    with at_every_step(check) as steps:
        copy([tmp_path / "all"], target)
    assert len(steps) > 30
