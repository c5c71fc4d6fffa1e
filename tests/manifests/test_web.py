"""Sources on web servers, and on an S3 that refuses or stumbles."""

import fsspec
import pytest

import vidgraph
from support.awkward import awkward, read_barcode
from support.web import serving
from vidgraph.manifests import web
from vidgraph.manifests.corpus import read_corpus
from vidgraph.manifests.entry import Entry
from vidgraph.manifests.etags import etags
from vidgraph.manifests.locations import open_bytes
from vidgraph.pipeline.errors import VideoError


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(web, "PAUSES", (0.001,) * 5)
    monkeypatch.setattr(web, "_failures", {})


@pytest.fixture
def clip():
    return awkward("h264_bframes.mp4").read_bytes()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_outlasts_passing_faults_and_keeps_its_address(clip, ranges):
    path, faults = "/a%3Ab.mp4?Expires=1&Signature=x%2By%3D/", iter([503, "cut", 429, "cut", 502])
    with serving({path: clip}, ranges) as server:
        server.fault = lambda *_: next(faults, None)
        assert read_barcode(vidgraph.read_frames(server.url + path, count=1).pixels[0]) == 60
        with open_bytes(server.url + path) as file:
            for place in len(clip) - 9, 5:
                file.seek(place - len(clip), 2)
                assert file.read(20) == clip[place : place + 20]


@pytest.mark.parametrize(
    ("fault", "cause", "tries"),
    [(403, "403 Forbidden", 1), (404, "no such file", 1), (503, "503 Service Unavailable", 6)],
)
def test_a_refusal_has_its_true_cause(clip, fault, cause, tries):
    with serving({"/a.mp4": clip}) as server:
        server.fault = lambda *_: fault
        with pytest.raises(VideoError, match=f"a.mp4: .*{cause}"):
            vidgraph.read_frames(f"{server.url}/a.mp4")
        assert len(server.asked) == tries
        assert cause in etags([Entry("a", f"{server.url}/a.mp4")])[0]


def test_a_server_that_is_down_is_soon_given_up(monkeypatch):
    with serving({}) as server:
        entries = [Entry(str(i), f"{server.url}/{i}.mp4") for i in range(2000)]
    asked, ask = [], web._ask
    monkeypatch.setattr(web, "_ask", lambda *given: asked.append(1) or ask(*given))
    assert all(cause.endswith("Connection refused") for cause in etags(entries))
    assert len(asked) < 500


def test_the_etag_follows_the_time_even_where_only_get_is_allowed(clip):
    with serving({"/a.mp4": clip}) as server:
        entries, seen = [Entry("a", f"{server.url}/a.mp4")], []
        for day, head in (1, None), (1, 403), (2, 405):
            server.headers = {"Last-Modified": f"Mon, 0{day} Jan 2024 00:00:00 GMT"}
            server.fault = lambda method, _, head=head: head if method == "HEAD" else None
            seen += etags(entries)
    assert seen[0] == seen[1] != seen[2] and seen[2].size == len(clip)


def test_rows_start_at_the_manifest_whatever_its_query(clip):
    files = {"/lists/m.csv?sig=a/b": b"path\n../v/a #1.mp4\n", "/v/a%20%231.mp4": clip}
    with serving(files) as server:
        (entry,) = read_corpus([f"{server.url}/lists/m.csv?sig=a/b"])
        assert etags([entry])[0].size == len(clip)


@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_a_file_is_fetched_once_for_its_segments_and_a_forbidden_one_fails_alone(
    tmp_path, monkeypatch, clip, scheme
):
    files = {f"/bucket/{name}.mp4": clip for name in ("a", "b", "secret", "later")}
    stumbles = iter([503])

    def fault(method, path):
        if "secret" in path or (method == "GET" and "later" in path):
            return 403
        return next(stumbles, None) if method == "GET" else None

    with serving(files) as server:
        server.fault, server.headers = fault, {"ETag": '"1"'}
        for name, value in (
            ("ENDPOINT_URL", server.url),
            ("ACCESS_KEY_ID", 1),
            ("SECRET_ACCESS_KEY", 1),
        ):
            monkeypatch.setenv(f"AWS_{name}", str(value))
        monkeypatch.delenv("AWS_MAX_ATTEMPTS", raising=False)  # other tests leave it at 1
        monkeypatch.setattr(fsspec.get_filesystem_class("s3"), "cachable", False)
        root = f"{server.url}/bucket" if scheme == "http" else "s3://bucket"
        rows = [f"{n}{i},{root}/{n}.mp4,{i / 2},{i / 2 + 1}" for i in range(6) for n in "ab"]
        rows += [f"{name},{root}/{name}.mp4,," for name in ("secret", "later")]
        (tmp_path / "m.csv").write_text("\n".join(["id,path,start,end", *rows]))
        outcome = vidgraph.extract(tmp_path / "m.csv", tmp_path / "s", only="frames")
    assert outcome.extracted == 12 and outcome.failures.keys() == {"secret", "later"}
    assert all("Forbidden" in cause for cause in outcome.failures.values())
    assert sum(server.asked.count(("GET", f"/bucket/{name}.mp4")) for name in "ab") == 3
    assert vidgraph.open(tmp_path / "s")["b4"]["frames/index"][0] == 50
