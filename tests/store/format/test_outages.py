"""Storage that goes away for a while."""

import errno
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import vidgraph
from support import s3
from support.commands import assert_same, start, wait_for, write_corpus
from support.stores import assert_holds, make_store
from vidgraph.store.errors import OutageError, StoreError
from vidgraph.store.format import outages
from vidgraph.store.format.files import folder_at
from vidgraph.store.maintenance.compaction import compact
from vidgraph.store.maintenance.verify import verify


def test_a_run_loses_nothing_while_its_s3_server_is_cut_off(tmp_path):
    corpus, bucket = write_corpus(tmp_path / "videos", 40), s3.new_bucket()
    store = f"{bucket}/store"
    job = start("extract", corpus, "-o", store, "--only=frames", "--commit-every=0")
    # The group, the list of videos, and a first commit.
    wait_for(lambda: len(folder_at(store).names("_journal")) >= 3, every=0.05)
    with s3.cut_off():
        assert any("Waiting up to 15 minutes" in line for line in job.stdout)
        time.sleep(1)
    with s3.answering(503, "ServiceUnavailable"):
        time.sleep(2)
    assert job.poll() is None
    output = job.communicate(timeout=120)[0]
    assert job.returncode == 0, output
    vidgraph.extract(corpus, tmp_path / "clean.zarr", only="frames")
    assert_same(store, tmp_path / "clean.zarr")
    assert verify(store).sound


@pytest.mark.parametrize(
    ("status", "code", "passes"),
    [(500, "InternalError", True), (429, "Busy", True), (403, "AccessDenied", False)],
)
def test_which_answers_are_worth_waiting_for(status, code, passes):
    folder = folder_at(f"{s3.new_bucket()}/store")
    with s3.answering(status, code):
        for action in folder.read, folder.names, folder.sizes, lambda p: folder.publish(p, [b"a"]):
            with pytest.raises(StoreError) as raised:
                action("file")
            assert isinstance(raised.value, OutageError) == passes


@pytest.fixture
def away_for(monkeypatch):
    """Makes an action that fails for so many seconds, of a clock that only sleeping moves."""
    now = [1.0]
    clock = SimpleNamespace(monotonic=lambda: now[0], sleep=lambda s: now.append(now.pop() + s))
    monkeypatch.setattr(outages, "time", clock)

    def make(seconds):
        def action(back=now[0] + seconds):
            if now[0] < back:
                raise OutageError("away")
            return "done"

        return action

    return make


def test_ten_minutes_are_waited_out_but_not_for_ever(away_for):
    with outages.riding_out("store"):
        assert [outages.persist("store", away_for(600)) for _ in range(2)] == ["done"] * 2
        with pytest.raises(OutageError, match="for 15 minutes"):
            outages.persist("store", away_for(1000))


def test_readers_and_stopped_runs_do_not_wait(away_for):
    with outages.riding_out("another"), outages.riding_out("stopped", stop=[15]):
        for store in "read", "stopped":
            with pytest.raises(OutageError):
                outages.persist(store, away_for(0.01))


def test_a_reader_outlives_stale_handles_after_a_compaction(tmp_path, monkeypatch):
    written = make_store(tmp_path, 2, per_part=1, stages=["frames"])
    early, opened, seen = vidgraph.open(tmp_path), Path.open, set()
    compact(tmp_path)

    def stale_once(path, *arguments, **options):
        if path not in seen:
            seen.add(path)
            raise OSError(errno.ESTALE, "Stale file handle")
        return opened(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", stale_once)
    assert_holds(early, written)
    assert seen


def test_a_killed_writers_upload_is_dropped_and_no_other():
    bucket = s3.new_bucket()
    make_store(f"{bucket}/store", 1, stages=["frames"])
    where = {"Bucket": bucket.removeprefix("s3://")}
    for key in "store/_journal/cut", "store2/theirs":
        s3.client().create_multipart_upload(**where, Key=key)
    assert compact(f"{bucket}/store", grace=float("inf")).debris == 0
    assert compact(f"{bucket}/store", grace=0).debris == 1
    [left] = s3.client().list_multipart_uploads(**where)["Uploads"]
    assert left["Key"] == "store2/theirs"
