import gzip
import zipfile

import pytest

from vidgraph.extractors.errors import ModelError
from vidgraph.pipeline.stages.vectors import VectorsSettings, VectorsStage

TEXT = "traffic 1 0\nlight 0 2\nleft 4 4\nof 2 0\nof a kind 9 9\nt-shirt 5 5\nhalf 1 1\ncafé 7 7\n"
VOCABULARY = {
    "labels": ["N/A", "Traffic light", "t-shirt", "half-light", "café", "zebu", "light quokka"],
    "predicates": ["left_of"],
}


def tables(path):
    return VectorsStage("vectors", VectorsSettings(file=str(path)), "auto").tables(VOCABULARY)


@pytest.mark.parametrize("name", ["a.txt", "windows.txt", "word2vec.txt", "a.txt.gz", "a.zip"])
def test_labels_get_the_mean_of_their_words(name, tmp_path, caplog):
    saved = {
        "windows.txt": ("\ufeff" + TEXT.replace("\n", " \r\n") + "\r\n").encode(),
        "word2vec.txt": f"8 2\n{TEXT}".encode(),
        "a.txt.gz": gzip.compress(TEXT.encode()),
    }
    (tmp_path / name).write_bytes(saved.get(name, TEXT.encode()))
    if name == "a.zip":
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("glove.6B.50d.txt", "light 8\n")
            archive.writestr("glove.6B.300d.txt", TEXT)
    found = tables(tmp_path / name)
    expected = [[0, 0], [0.5, 1], [5, 5], [0.5, 1.5], [7, 7], [0, 0], [0, 2]]
    assert found["labels"].tolist() == expected
    assert found["predicates"].tolist() == [[3, 2]]
    assert caplog.messages[0].endswith(": quokka, zebu")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"the 1 2\nlight 3", "line 2"),
        (b"<html> <body>", "float"),
        (b"\xff", "utf"),
    ],
)
def test_a_file_that_is_not_glove_is_refused(content, cause, tmp_path):
    (tmp_path / "bad.txt").write_bytes(content)
    with pytest.raises(ModelError, match=rf"bad\.txt is not a GloVe text file.*{cause}"):
        tables(tmp_path / "bad.txt")
