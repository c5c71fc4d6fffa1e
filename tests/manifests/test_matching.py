"""Annotation files in the shapes of well-known datasets, with made-up contents."""

import shutil
from pathlib import Path

import pytest

from vidgraph.manifests.columns.options import Columns
from vidgraph.manifests.corpus import read_corpus
from vidgraph.manifests.errors import ManifestError
from vidgraph.manifests.etags import etags
from vidgraph.manifests.samples import sample_folder


def match(root, name, text, files=(), **options):
    (root / "v").mkdir(exist_ok=True)
    for file in files:
        (root / "v" / file).parent.mkdir(parents=True, exist_ok=True)
        (root / "v" / file).touch()
    (root / name).write_text(text)
    entries = read_corpus([str(root / name)], str(root / "v"), Columns(**options))
    return {
        e.id: None if isinstance(etag, str) else (e.path.removeprefix(f"{root}/v/"), e.start, e.end)
        for e, etag in zip(entries, etags(entries), strict=True)
    }


@pytest.mark.parametrize(
    ("name", "text", "id", "file"),
    [
        ("next.csv", "video,qid,question\n0412,1,why\n0412,2,how\n", "0412", "11/0412.mp4"),
        ("map.json", '{"412": "1201/412"}', "412", "1201/412.mp4"),
        ("flat.json", '{"412": "1201/412"}', "412", "val/412.mp4"),
        ("tgif.csv", "gif_name\tquestion\tvid_id\tkey\nt_x\twhat, ?\tA4\t26\n", "t_x", "t_x.gif"),
        ("anet.json", '{"v_Ab": {"duration": 8, "timestamps": [[0, 1]]}}', "v_Ab", "v_Ab.mkv"),
        ("anet.json", '{"v_Ab": {"duration": 8}}', "v_Ab", "val/Ab.mp4"),
        ("anet.json", '{"version": "1", "database": {"Ab": {"subset": "val"}}}', "Ab", "v_Ab.mp4"),
        ("k.csv", "youtube_id,time_start,time_end\n--6b,17,27\n", "--6b", "--6b_000017_000027.mp4"),
        ("k.csv", "youtube_id,start,end\n--6b,17,27\n", "--6b", "--6b_000017_000027.mp4"),
        ("k.csv", "youtube_id,time_start,time_end\n--6b,17,27\n", "--6b", "run/--6b.mp4"),
        ("msr.csv", "key;vid_key;video_id\nret0;msr9;video9\n", "video9", "video9.MP4"),
        ("msr.json", '{"info": {}, "videos": [{"id": 9, "video_id": "video9", "start time": 41.5,'
                     '"end time": 49}], "sentences": []}', "video9", "video9.mp4"),
        ("qa.json", '[{"id": 1, "video_id": 9}, {"id": 2, "video_id": 9}]', "9", "video9.mp4"),
        ("vqa.json", '{"info": {}, "questions": [{"image_id": 262}, {"image_id": 262}]}', "262",
         "COCO_val2014_000000000262.jpg"),
        ("ids.txt", "Ab\n", "Ab", "A title [Ab].webm"),
    ],
)  # fmt: skip
def test_ids_find_their_files(tmp_path, name, text, id, file):
    decoys = ["other/26.mp4", "other/1.mp4", "other/--6b_000030_000040.mp4"]
    assert match(tmp_path, name, text, [file, *decoys]) == {id: (file, None, None)}


def test_a_near_miss_stays_missing(tmp_path):
    files = ["7.mp4", "dogs/01.mp4", "x_000030_000040.mp4"]
    assert match(tmp_path, "m.csv", "video\n007\ncats/01\n", files) == {
        "007": None,
        "cats/01": None,
    }
    assert match(tmp_path, "k.csv", "youtube_id,time_start,time_end\nx,17,27\n") == {"x": None}


def test_folders_and_posters_do_not_confuse_a_match(tmp_path):
    files = ["cats/01.mp4", "dogs/01.mp4", "dogs/01.jpg"]
    assert match(tmp_path, "m.txt", "dogs/01\n", files) == {"01": ("dogs/01.mp4", None, None)}


def test_times_in_the_upload_apply_only_to_files_long_enough_to_be_it(tmp_path):
    bikes = sample_folder(Path(__file__).parents[2] / "build/samples") / "bikes.mp4"  # 10 s
    (tmp_path / "v").mkdir()
    for name in ("cut", "whole"):
        shutil.copy(bikes, tmp_path / f"v/{name}.mp4")
    assert match(tmp_path, "k.csv", "youtube_id,time_start,time_end\ncut,17,27\nwhole,2,5\n") == {
        "cut": ("cut.mp4", None, None),
        "whole": ("whole.mp4", 2, 5),
    }


def test_the_poster_of_a_missing_video_does_not_stand_in_for_it(tmp_path):
    assert match(tmp_path, "m.txt", "a\nb\nc\n", ["a.mp4", "a.webp", "b.webp", "photos/c.jpg"]) == {
        "a": ("a.mp4", None, None),
        "b": None,
        "c": ("photos/c.jpg", None, None),
    }


def test_the_id_column_can_be_named(tmp_path):
    text = "Movie Key,video\na,b\n"
    assert list(match(tmp_path, "m.csv", text, ["a.mp4"], id_column="movie key")) == ["a"]
    with pytest.raises(ManifestError, match="no column 'film'; its columns are Movie Key, video"):
        match(tmp_path, "m.csv", text, id_column="film")
