import io

import fsspec
import pytest
from PIL import Image

from support.s3 import new_bucket
from vidgraph.manifests.boxes import read_boxes
from vidgraph.manifests.corpus import read_corpus
from vidgraph.manifests.entry import Entry
from vidgraph.manifests.errors import ManifestError
from vidgraph.manifests.etags import etags


def put(url, data=b"x"):
    with fsspec.open(url, "wb") as file:
        file.write(data)


def test_a_corpus_on_s3():
    root = new_bucket()
    Image.new("RGB", (4, 4)).save(image := io.BytesIO(), "png")
    for name in [
        *(f"v/{i:02d}.mp4" for i in range(16)),
        "v/._00.mp4",
        "v/o/zarr.json",
        "v/o/a.mp4",
    ]:
        put(f"{root}/{name}")
    for name in ("1.png", "2.png"):
        put(f"{root}/v/take/{name}", image.getvalue())
    entries = read_corpus([f"{root}/v/"])
    assert [entry.id for entry in entries] == [*(f"{i:02d}" for i in range(16)), "take"]

    before = etags(entries)  # from a listing, where a single etag comes from asking
    assert not any(isinstance(etag, str) for etag in before) and etags(entries[:1]) == before[:1]
    put(f"{root}/v/03.mp4", b"y")
    put(f"{root}/v/take/2.png", b"y")
    after = etags([*entries, Entry("gone", f"{root}/v/gone.mp4")])
    assert [i for i, etag in enumerate(before) if etag != after[i]] == [3, 16]
    assert after[-1].endswith("gone.mp4: no such file")

    put(f"{root}/lists/m.csv", b"path,boxes\n../v/07.mp4,07.txt\n")
    put(f"{root}/lists/07.txt", b"1,1,0,0,4,4")
    put(f"{root}/lists/qa.csv", b"video_id\n07\n")
    (entry,) = read_corpus([f"{root}/lists/m.csv"])
    assert entry.path == entries[7].path and list(read_boxes(entry.boxes)) == [0]
    assert read_corpus([f"{root}/lists/qa.csv"], videos=f"{root}/v") == [entries[7]]
    with pytest.raises(ManifestError, match="typo: no such file"):
        read_corpus([f"{root}/typo"])
