import csv
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vidgraph.manifests.columns.options import Columns
from vidgraph.manifests.corpus import read_corpus
from vidgraph.manifests.entry import Entry
from vidgraph.manifests.errors import ManifestError
from vidgraph.manifests.series import frame_files


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def read(root, name, text, videos=None, **options):
    (root / name).write_text(text, newline="")
    return read_corpus([str(root / name)], videos, Columns(**options))


def ids(*sources):
    return [entry.id for entry in read_corpus([str(source) for source in sources])]


def test_a_folder_is_searched_and_clutter_and_stores_are_passed_over(tmp_path):
    touch(tmp_path, "b.MP4", "cats/a.1.avi", "photo.jpg", "._b.mp4", "notes.txt", ".trash/c.mp4")
    touch(tmp_path, "__MACOSX/b.mp4", "d.mp4.part", "out.zarr/zarr.json", "out.zarr/x.png")
    (tmp_path / "cats/loop").symlink_to(tmp_path)
    assert ids(tmp_path) == ["b", "photo", "cats/a.1"]
    assert ids(tmp_path / "cats/a.1.avi", tmp_path / "cats/a.1.avi") == ["a.1"]


def test_two_files_with_one_id_are_both_named(tmp_path):
    touch(tmp_path, "a.mp4", "a.avi")
    with pytest.raises(ManifestError, match=r"a\.avi and .*a\.mp4"):
        ids(tmp_path)
    with pytest.raises(ManifestError, match=r"could be a\.avi or a\.mp4"):
        read(tmp_path, "m.csv", "video_id\na\n", videos=str(tmp_path))


def test_a_missing_or_empty_source_is_refused(tmp_path):
    with pytest.raises(ManifestError, match="typo: no such file"):
        ids(tmp_path / "typo")
    with pytest.raises(ManifestError, match="no videos"):
        ids(tmp_path)


@pytest.mark.parametrize(
    ("pattern", "numbers", "one_video"),
    [
        ("{}.png", range(1, 13), True),
        ("img_{:05d}.jpg", range(1, 3), True),
        ("frame{}.jpg", range(0, 50, 5), True),
        ("{:04d}.png", [0, 1, 2, 3, 5, 6, 7], True),
        ("{:012d}.jpg", [139, 285, 632, 724], False),
        ("{:012d}.jpg", [139, 285], False),
        ("IMG_{:04d}.JPG", range(1, 6), False),
    ],
)
def test_numbered_frames_are_one_video_and_photos_are_many(tmp_path, pattern, numbers, one_video):
    folder = tmp_path / "take.2"
    folder.mkdir()
    files = [str(folder / pattern.format(number)) for number in numbers]
    for file in files:
        Image.new("RGB", (8, 6)).save(file)
    assert frame_files(str(folder)) == files
    if one_video:
        assert read_corpus([tmp_path]) == read_corpus([folder]) == [Entry("take.2", str(folder))]
    else:
        assert [entry.path for entry in read_corpus([tmp_path])] == files


@pytest.mark.parametrize("difference", ["size", "camera"])
def test_numbered_photos_are_told_by_their_sizes_or_their_camera(tmp_path, difference):
    exif = Image.Exif()
    if difference == "camera":
        exif[0x010F] = "Canon"
    for number in range(3):
        width = 8 + number * (difference == "size")
        Image.new("RGB", (width, 6)).save(tmp_path / f"{number}.jpg", exif=exif)
    assert ids(tmp_path) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", "id,path,start,end\n007,v/a.mp4,65,70.5\nNA,b.MP4,,\n"),
        ("m.csv", "\ufeffID;Path;START;End\r\n007;v\\a.mp4;00:01:05;70,5\r\n;;;\r\nNA;b.MP4\r\n"),
        ("m.csv", 'Video,,\n\npath, id, end, start\n"v/a.mp4", 007, 1:10.5, 1:05\nb.MP4,NA\n'),
        ("m.txt", 'id\tpath\tstart\tend\tsays\n007\tv/a.mp4\t65\t70.5\t"Hi\nNA\tb.MP4\t\t\tok\n'),
        ("m.jsonl", '{"id":"007","path":"v/a.mp4","start":65,"end":70.5}\n\n'
                    '{"ID":"NA","path":"b.MP4"}'),
        ("m.json", '{"007":{"path":"v/a.mp4","start":"1:05","end":70.5},"NA":"b.MP4"}'),
        ("m.json", '{"videos":[{"id":"007","path":"v/a.mp4","start":65,"end":70.5},'
                   '{"id":"NA","path":"b.MP4","end":null}]}'),
        ("m.json", '{"id":["007","NA"],"path":["v/a.mp4","b.MP4"],"start":[65,NaN],'
                   '"end":[70.5,NaN]}'),
    ],
)  # fmt: skip
def test_every_form_of_manifest_reads_the_same(tmp_path, name, text):
    assert read(tmp_path, name, text) == [
        Entry("007", f"{tmp_path}/v/a.mp4", 65, 70.5),
        Entry("NA", f"{tmp_path}/b.MP4"),
    ]


def test_a_list_of_paths(tmp_path):
    text = '# two clips\n\na, b.mp4\n"/else where/c.avi"\nd/e.mp4 17\na, b.mp4\n'
    assert read(tmp_path, "m.txt", text) == [
        Entry("a, b", f"{tmp_path}/a, b.mp4"),
        Entry("c", "/else where/c.avi"),
        Entry("e", f"{tmp_path}/d/e.mp4"),
    ]


def test_a_folder_called_like_a_column_is_not_taken_for_a_header(tmp_path):
    assert [entry.id for entry in read(tmp_path, "m.txt", "a.mp4\nvideo\n")] == ["a", "video"]


def test_segments_without_ids_are_named_by_their_times(tmp_path):
    entries = read(tmp_path, "m.csv", "path,start,end,boxes\na.mp4,0,2.5,\na.mp4,2.5,,a.txt\n")
    assert [entry.id for entry in entries] == ["a_0_2.5", "a_2.5_end"]
    assert entries[1].boxes == f"{tmp_path}/a.txt"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("m.csv", "path,start\na.mp4,soon\n", "line 2: 'soon' is not a time"),
        ("m.csv", "path;start\na.mp4;1,500\n", "line 2: .* could be 1.500 or 1500"),
        ("m.csv", "path,start,end\na.mp4,5,3\n", "line 2: the end, 3, is not after"),
        ("m.csv", "path,start\na.mp4,1,5\n", "line 2: 3 cells under a header of 2"),
        ("m.csv", 'path,says\na.mp4,"oh\nb.mp4,ah\n', "line 2: a quote mark"),
        ("m.csv", "id,path\nx,\n", "line 2: the path is empty"),
        ("m.csv", "a.mp4,0,5\n", "no header, and columns 2 and 3 look like times"),
        ("m.csv", "video_id,question\n17,why\n", "--videos DIR"),
        ("m.csv", "path,Path\na.mp4,b.mp4\n", "two columns"),
        ("m.jsonl", '{"path":"a.mp4"}\n{"path":', "line 2: not valid JSON"),
        ("m.xlsx", "", "save this manifest as CSV"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_line_and_cause(tmp_path, name, text, cause):
    with pytest.raises(ManifestError, match=f"{name}.*{cause}"):
        read(tmp_path, name, text)


def test_other_encodings_are_refused(tmp_path):
    (tmp_path / "m.csv").write_text("path\né.mp4\n", encoding="utf-16")
    with pytest.raises(ManifestError, match="save the file as UTF-8"):
        ids(tmp_path / "m.csv")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.text("0a.-é,;\t\"'=|E", min_size=1).filter(lambda s: s == s.strip()), min_size=1,
             unique=True),
    st.sampled_from(",;\t"),
)  # fmt: skip
def test_any_id_comes_back_as_written(tmp_path_factory, names, delimiter):
    folder = tmp_path_factory.mktemp("ids")
    with (folder / "m.csv").open("w", newline="") as file:
        rows = [(name, "a.mp4") for name in names]
        csv.writer(file, delimiter=delimiter).writerows([("id", "path"), *rows])
    (folder / "m.json").write_text(json.dumps([{"id": name, "path": "a.mp4"} for name in names]))
    assert ids(folder / "m.csv") == ids(folder / "m.json") == names


def test_a_small_corpus_imports_nothing_heavy(tmp_path):
    (tmp_path / "m.csv").write_text("path\na.mp4\n")
    code = (
        "import sys; from vidgraph.manifests import corpus, etags;"
        "etags.etags(corpus.read_corpus(sys.argv[1:]));"
        "assert not {'numpy', 'fsspec', 'av', 'PIL'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "m.csv"], check=True)
