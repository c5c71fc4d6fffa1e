"""Signals, kills and shards, through the real command."""

import os
import random
import signal
import time

import pytest

import vidgraph
from support.commands import (
    NO_NETWORKS,
    assert_same,
    gone,
    run,
    start,
    stored,
    wait_for,
    write_corpus,
)


@pytest.mark.slow
def test_fifty_kills_with_two_writers_equal_a_clean_run(tmp_path):
    corpus, store = tmp_path / "videos", tmp_path / "killed.zarr"
    rng, seen, count = random.Random(0), set(), 0
    for _ in range(25):
        write_corpus(corpus, count := len(seen) + 150, frames=6)  # enough for any machine
        # The shares change from run to run, and at times both writers do the same videos.
        shards = rng.choice([("0/2", "1/2"), ("0/3", "2/3"), ("0/1", "1/2")])
        options = (*NO_NETWORKS, "--commit-every", "0", "--shard")
        before = stored(store)
        writers = [start("extract", corpus, "-o", store, *options, shard) for shard in shards]
        wait_for(lambda: stored(store) > before)  # noqa: B023
        for writer in writers:
            time.sleep(rng.uniform(0, 0.04))
            assert writer.poll() is None, "the corpus is too small for this test"
            children = writer.children()
            writer.kill()
            writer.communicate()
            gone(children)
        opened = vidgraph.open(store)
        assert seen <= set(opened.ids)
        assert opened.ids_with("shots") == opened.ids
        seen = set(opened.ids)
    assert seen
    run("extract", corpus, "-o", store, *NO_NETWORKS)
    run("extract", corpus, "-o", tmp_path / "clean.zarr", *NO_NETWORKS)
    assert len(vidgraph.open(store).ids) == count
    assert_same(store, tmp_path / "clean.zarr")
    run("verify", store)


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGTERM, -15), (signal.SIGHUP, -1), (signal.SIGINT, 130)]
)
def test_a_signal_commits_what_is_finished_and_leaves_no_process(tmp_path, number, status):
    corpus, store = write_corpus(tmp_path / "videos", 3000), tmp_path / "store.zarr"
    (corpus / "v0020.mp4").unlink()
    (corpus / "v0020.mp4").touch()  # its failure is printed at once, which tells how far we are
    options = (*NO_NETWORKS, "--commit-every", "1000")
    job = start("extract", corpus, "-o", store, *options, start_new_session=True)
    assert any("v0020 failed" in line for line in job.stdout)
    children = job.children(recursive=True)
    assert children
    assert stored(store) == 0
    os.killpg(job.pid, number)  # the whole group, as a terminal or a scheduler does
    output = job.communicate(timeout=60)[0]
    assert job.returncode == status, output
    assert "Traceback" not in output
    gone(children)
    assert 10 <= stored(store) < 2999
    assert list(vidgraph.open(store).failures) == ["v0020"]


@pytest.mark.slow
def test_sigterm_ends_a_ray_run_with_the_documented_status(tmp_path):
    corpus, store = write_corpus(tmp_path / "videos", 3000), tmp_path / "store.zarr"
    job = start("extract", corpus, "-o", store, *NO_NETWORKS, "--ray=local", "--commit-every=0")
    wait_for(lambda: stored(store))
    children = job.children(recursive=True)
    job.terminate()
    output = job.communicate(timeout=60)[0]
    assert job.returncode == 143, output
    gone(children)
    assert stored(store) < 3000
