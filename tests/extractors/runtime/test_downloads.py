"""Weights from a real HTTP server on loopback, which cuts, stalls and alters them."""

import hashlib
import random
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from zipfile import ZipFile

import pytest

from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.runtime import downloads
from vidgraph.extractors.runtime.weights import url_file

DATA = random.Random(0).randbytes(100_000)
NAME = f"net-{hashlib.sha256(DATA).hexdigest()[:8]}.pth"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if server.statuses:
            return self.send_error(server.statuses.pop(0))
        asked = self.headers["Range"] if server.has_ranges else None
        start, size = int(asked[6:-1]) if asked else 0, len(server.data)
        server.starts.append(start)
        self.send_response(206 if asked else 200)
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        self.send_header("Content-Length", str(size - start))
        self.send_header("ETag", hashlib.sha256(server.data).hexdigest())
        self.end_headers()
        self.wfile.write(server.data[start : server.cut(start)])
        time.sleep(server.stall)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(downloads, "PAUSES", (0, 0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client may hang up
        vars(server).update(data=DATA, cut=lambda _: None, has_ranges=True, stall=0)
        vars(server).update(statuses=[], starts=[], folder=tmp_path / "hub" / "checkpoints")
        server.url = f"http://127.0.0.1:{server.server_port}/"
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_download_goes_on_after_each_cut_shows_progress_and_is_kept(server, capsys):
    server.cut, server.statuses = lambda start: start + 15_000, [503]
    assert url_file(server.url + NAME).read_bytes() == DATA
    assert sorted(set(server.starts)) == list(range(0, 100_000, 15_000))
    assert f"{NAME}: 100%" in capsys.readouterr().err
    server.statuses = [404]
    assert list(server.folder.iterdir()) == [url_file(server.url + NAME)]


@pytest.mark.parametrize("then", ["the same", "no ranges", "another file"])
def test_a_later_run_takes_up_what_an_earlier_one_left(server, then):
    server.cut = lambda _: 60_000
    with pytest.raises(ModelError, match=r"60,000 of 100,000 bytes.*set `weights`"):
        url_file(server.url + "net.pth")
    assert not (server.folder / "net.pth").exists()
    server.cut, server.has_ranges = lambda _: None, then != "no ranges"
    server.data = DATA[::-1] if then == "another file" else DATA
    assert url_file(server.url + "net.pth").read_bytes() == server.data
    assert server.starts[-1] == (60_000 if then == "the same" else 0)
    assert len(list(server.folder.iterdir())) == 1


def test_a_stalled_download_ends(server, monkeypatch):
    monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.2)
    server.cut, server.stall = lambda _: 0, 2
    with pytest.raises(ModelError, match="timed out"):
        url_file(server.url + NAME)


@pytest.mark.parametrize("name", [NAME, f"model_final_{hashlib.md5(DATA).hexdigest()[:6]}.pkl"])
def test_other_bytes_are_not_kept(server, name):
    server.data = b"<html>Sign in to use this network</html>"
    with pytest.raises(ModelError, match="does not have the hash"):
        url_file(server.url + name)
    assert not list(server.folder.iterdir())
    server.data = DATA
    assert url_file(server.url + name).read_bytes() == DATA


def test_a_cut_file_in_the_cache_is_replaced_and_a_whole_one_is_not(server, caplog):
    server.folder.mkdir(parents=True)
    (server.folder / NAME).write_bytes(DATA[:500])
    assert url_file(server.url + NAME).read_bytes() == DATA
    with ZipFile(server.folder / "own-0123abcd.pth", "w") as archive:
        archive.writestr("data.pkl", "tuned")
    assert b"tuned" in url_file(server.url + "own-0123abcd.pth").read_bytes()
    assert "not the file that is published" in caplog.text


def test_the_tasks_of_an_array_download_at_once(server):
    server.cut = lambda start: start + 30_000
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda _: url_file(server.url + NAME).read_bytes(), range(8))
        assert list(found) == [DATA] * 8
