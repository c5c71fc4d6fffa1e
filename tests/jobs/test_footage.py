"""A video is its content and its segment."""

import functools
import http.server
import os
import shutil
import threading

import numpy as np
import pytest

import vidgraph
from support.commands import contents, parts, run, write_clip, write_corpus
from support.stores import files_of
from vidgraph.manifests import contents as hashing
from vidgraph.manifests.errors import ManifestError
from vidgraph.pipeline.execution.decoder_pool import DecoderPool
from vidgraph.store.importing import import_features

FOUR = {"frames.count": 4}


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "v", 3)


@pytest.fixture
def store(tmp_path, corpus):
    vidgraph.extract(corpus, tmp_path / "s", settings=FOUR, only="shots")
    (tmp_path / "i3d").mkdir()
    np.save(tmp_path / "i3d/v0000.npy", np.eye(3))
    import_features(tmp_path / "s", tmp_path / "i3d", "i3d")
    return tmp_path / "s"


@pytest.fixture
def no_decoding(monkeypatch):
    return lambda: monkeypatch.delattr(DecoderPool, "submit")


def test_a_copy_with_new_times_and_paths_is_the_same_video(corpus, store, no_decoding, monkeypatch):
    before, stored = contents(store), parts(store)
    copy = shutil.copytree(corpus, corpus.with_name("v2"), copy_function=shutil.copy)
    shutil.rmtree(corpus)
    no_decoding()
    assert vidgraph.extract(copy, store, only="frames").complete == 3
    for file in copy.iterdir():
        os.utime(file, (1, 1))
    assert vidgraph.extract([], store).complete == 3 and parts(store) == stored
    run("compact", store)
    assert contents(store) == before
    assert vidgraph.open(store)["v0001"].source.path == str(copy / "v0001.mp4")

    monkeypatch.delattr(hashing, "_hash")
    assert vidgraph.extract(copy, store).complete == vidgraph.extract([], store).complete == 3


def test_a_changed_file_goes_through_every_stage_and_may_change_back(corpus, store, caplog):
    before, file = contents(store), corpus / "v0000.mp4"
    original = file.read_bytes()
    write_clip(file, 8, frames=40)
    assert vidgraph.extract(corpus, store, only="frames").extracted == 1
    assert "Import i3d again" in caplog.text
    video = vidgraph.open(store)["v0000"]
    assert video["shots/start"].tolist() == [0, 20] and "i3d/features" not in video
    run("compact", store)
    file.write_bytes(original)
    vidgraph.extract(corpus, store)
    assert contents(store) == before


def test_a_file_that_is_ruined_keeps_its_results(corpus, store):
    before, file = contents(store), corpus / "v0001.mp4"
    original = file.read_bytes()
    file.write_bytes(bytes(len(original)))
    assert list(vidgraph.extract(corpus, store).failures) == ["v0001"]
    run("compact", store)
    assert contents(store) == before and list(vidgraph.open(store).failures) == ["v0001"]
    file.write_bytes(original)
    assert vidgraph.extract(corpus, store).complete == 3 and not vidgraph.open(store).failures


@pytest.mark.parametrize("finished", [True, False])
def test_an_id_that_arrives_with_another_segment_is_refused(corpus, tmp_path, finished):
    store = tmp_path / "s"
    for name, times in {"train": "0,0.2", "val": "0.2,0.4"}.items():
        (tmp_path / f"{name}.csv").write_text(f"path,start,end\nv/v0000.mp4,{times}\n")
    shards = [(i, 2) for i in range(2)]
    for shard in shards if finished else shards[1:]:
        vidgraph.extract(tmp_path / "train.csv", store, only="frames", shard=shard)
    assert len(vidgraph.open(store)) == finished
    before = files_of(store)
    with pytest.raises(
        ManifestError, match=r"from 0 s to 0.2 s in the store, .* 0.2 s to 0.4 s now"
    ):
        vidgraph.extract(tmp_path / "val.csv", store)
    assert files_of(store) == before


def test_another_file_under_a_stored_id_is_refused_even_if_the_first_is_gone(corpus, store):
    other = write_clip(corpus.with_name("other") / "v0000.mp4", 9)
    shutil.rmtree(corpus)
    output = run("extract", other, "-o", store, status=2)
    assert str(other) in output and str(corpus / "v0000.mp4") in output
    run("remove", store, "v0000")
    run("extract", other, "-o", store)
    assert "i3d/features" not in vidgraph.open(store)["v0000"]


def test_a_source_that_failed_may_be_put_right(corpus, tmp_path):
    for row, failures in ("gone.mp4,0", 1), ("v/v0000.mp4,99", 1), ("v/v0000.mp4,0", 0):
        (tmp_path / "m.csv").write_text(f"id,path,start\na,{row}\n")
        outcome = vidgraph.extract(tmp_path / "m.csv", tmp_path / "s", only="frames")
        assert len(outcome.failures) == len(vidgraph.open(tmp_path / "s").failures) == failures


def test_a_file_under_a_second_id_is_reported_first_and_not_computed(
    corpus, store, tmp_path, no_decoding, caplog
):
    shutil.copy(corpus / "v0001.mp4", tmp_path / "copy.mp4")
    (tmp_path / "m.csv").write_text("id,path\nfirst,v/v0000.mp4\nsecond,copy.mp4\n")
    report = run("extract", tmp_path / "m.csv", "-o", store, "--dry-run")
    assert "'first' is 'v0000'" in report and "'second' is 'v0001'" in report
    no_decoding()
    assert vidgraph.extract(tmp_path / "m.csv", store).extracted == 2
    assert "'first' is 'v0000'" in caplog.text
    found = contents(store)
    assert (found["first"], found["second"]) == (found["v0000"], found["v0001"])

    (tmp_path / "m.csv").write_text("id,path\na,v/v0000.mp4\nb,v/v0000.mp4\n")
    assert "'b' is 'a'" in run("extract", tmp_path / "m.csv", "-o", tmp_path / "new", "--dry-run")


@pytest.fixture
def server(corpus):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=corpus)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{running.server_port}"
        running.shutdown()


def test_no_secret_is_kept_or_shown_and_a_fresh_signature_is_the_same_source(
    corpus, server, tmp_path
):
    (corpus / "bad.mp4").write_text("<html>")
    store, page, shown = tmp_path / "s", tmp_path / "page.html", ""
    for secret, expected in ("hunter2", "2 extracted"), ("swordfish", "0 extracted, 2 already"):
        query = f"?X-Amz-Date=2027{len(secret)}&X-Amz-Signature={secret}"
        urls = [f"http://me:{secret}@{server}/{name}.mp4" for name in ("v0000", "bad")]
        urls += [f"http://{server}/{name}.mp4{query}" for name in ("v0001", "gone")]
        (tmp_path / "urls.txt").write_text("\n".join(urls))
        command = "extract", tmp_path / "urls.txt", "-o", store, "--only=frames"
        shown += run(*command, "--dry-run") + run(*command, "--page", page, status=1)
        assert expected in shown
        shown += run("extract", urls[-1], "-o", store, status=2) + run("info", store, "--json")
    assert vidgraph.open(store)["v0001"].source.path == f"http://{server}/v0001.mp4"
    kept = b"".join([shown.encode(), page.read_bytes(), *files_of(store).values()])
    assert b"hunter2" not in kept and b"swordfish" not in kept
