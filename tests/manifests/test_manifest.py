"""Segments and annotation files, against a real video of 200 s at 2 frames a second."""

import json
import os
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from examples.world.clips import write_video
from vidgraph.jobs.planning import frame_times
from vidgraph.manifests.columns.options import Columns
from vidgraph.manifests.corpus import read_corpus
from vidgraph.manifests.errors import ManifestError


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("corpus")
    for name, seconds in ("a", 200), ("cut", 10):
        write_video(root / f"{name}.mp4", np.zeros((2 * seconds, 16, 16, 3), np.uint8), fps=2)
    for name in "b.mp4", "twin.mp4", "twin.mov", "msvd_5_15.avi", "sound_000030.mp4":
        os.link(root / "a.mp4", root / name)
    for folder, kinds in ("raw/clip", ["img_", "flow_x_"]), ("mot/SEQ-02/img1", [""]):
        (root / folder).mkdir(parents=True)
        for file in (f"{kind}{number:05d}.jpg" for kind in kinds for number in range(1, 7)):
            Image.linear_gradient("L").resize((32, 32)).save(root / folder / file)
    return root


def corpus_of(root, name, text, videos=True, **columns):
    if text is not None:
        (root / name).write_text(text)
    folder = str(root) if videos else None
    return read_corpus([str(root / name)], folder, Columns(**columns), partial(frame_times, 25))


def read(root, *arguments, **options):
    entries = corpus_of(root, *arguments, **options)
    return {e.id: (os.path.relpath(e.path, root), e.start, e.end) for e in entries}


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        *((header, "5,12.5", {}) for header in [
            "start,stop", "begin,end", "from,to", "in,out", "onset,offset", "t_start,t_end",
            "Start time (s),End time (s)", "startTime,endTime", "tstart,tend", "t0,t1",
            "segment_start,segment_end", "clip_start_sec,clip_end_sec",
        ]),
        ("end,start", "12.5,5", {}),
        ("start,duration", "5,7.5", {}),
        ("offset,length", "5,7.5", {}),
        ("start_ms,end_ms", "5000,12500", {}),
        ("Start [ms],Duration [ms]", "5000,7500", {}),
        ("start_s,duration_ms", "5,7500", {}),
        ("start_us,end_us", "5000000,12500000", {}),
        ("start_frame,end_frame", "10,25", {}),
        ("first_frame,last_frame", "10,24", {}),
        ("start_frame,num_frames", "10,15", {}),
        ("start_frame,stop_frame,fps", "150,375,30", {}),
        ("start_timestamp,stop_timestamp", "00:00:05.00,00:00:12.50", {}),
        ("start_timestamp,stop_timestamp,start_frame,stop_frame", "0:05,0:12.5,300,750", {}),
        ("start,end,start_time,end_time,fps", "150,375,5,12.5,29.97", {}),
        ("start,end", "5s,12500 ms", {}),
        ("segment", '"[5, 12.5]"', {}),
        ("timestamp", "0:05-0:12.5", {}),
        ("start,end", "5000,12500", {"time_unit": "ms"}),
        ("start,end", "10,25", {"time_unit": "frames"}),
        ("start,end", "50,125", {"time_unit": "10fps"}),
        ("x,y", "5,12.5", {"start_column": "x", "end_column": 3}),
        ("x,y", "5,7.5", {"start_column": "2", "duration_column": "Y"}),
        ("start_time", "5", {"duration": 7.5}),
    ],
)  # fmt: skip
@pytest.mark.parametrize("video", ["path", "video_id"])
def test_a_segment_under_the_names_that_people_give_it(root, video, header, cells, options):
    text = f"{video},{header}\n{'a.mp4' if video == 'path' else 'a'},{cells}\n"
    assert read(root, "m.csv", text, video != "path", **options) == {"a": ("a.mp4", 5, 12.5)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "path,start,end\na.mp4,0,3000",
            "3000 s does not fit a video of 200 s.*--time-unit",
        ),
        ("video_id,start_time,end_time\na,5000,9000", "does not fit.*--time-unit ms"),
        ("path,start,end\na.mp4,0,50\na.mp4,50,99\na.mp4,99,300\na.mp4,300,350", "--time-unit"),
        ("video_id,start,end\ncut,17,27", "does not fit.*--whole-files"),
        ("path,start,end,fps\na.mp4,0,59,29.97", "could be seconds or frames"),
        ("youtube_id,start_time,caption\na,130,a dog barks", "no end. Give --duration SECONDS"),
        ("path,start_ms,end\na.mp4,5000,12", "different units"),
        ("path,start,finito\na.mp4,5,12", "start and finito"),
        ("path,timestamp\na.mp4,5", "segment of timestamp"),
        ("path,answer_start,answer_end\na.mp4,5,9", "--start-column"),
        ("path,clip_start,clip_end,video_start,video_end\na.mp4,1,2,31,32", "--start-column"),
        ("path,start_frame,end_frame\na.mp4,1.5,9", "line 2: '1.5' is not a frame number"),
        ("path,start,end\na.mp4,00:00:05:12,00:00:09:00", "line 2: .* is not a time"),
        ("a 24.3 30.4##a person sits down.", "--start-column 2 --end-column 3"),
        ("a.mp4,5,3", "column 2 could be a time"),
        ("a,0902,0.1,0.1,0.6,0.9,12,0", "column 2 could be a time.*--whole-files"),
    ],
)
def test_times_that_are_open_or_do_not_fit_are_refused(root, text, cause):
    with pytest.raises(ManifestError, match=f"m.txt.*{cause}"):
        read(root, "m.txt", text)


WHOLE = {"a": ("a.mp4", None, None)}
CLIP = {"clip": ("raw/clip", None, None)}


@pytest.mark.parametrize(
    ("name", "text", "options", "expected"),
    [
        ("msasl.json", '[{"file":"a","start_time":0.0,"end_time":1.969,"start":0,"end":59,'
                       '"fps":29.97}]', {}, {"a": ("a.mp4", 0, 1.969)}),
        ("audiocaps.csv", "audiocap_id,youtube_id,start_time,caption\n1,a,130,barks\n",
         {"duration": 10}, {"a": ("a.mp4", 130, 140)}),
        ("audiocaps.csv", "youtube_id,start_time\ncut,130\n", {"duration": 10},
         {"cut": ("cut.mp4", None, None)}),
        ("full.csv", "video_id,start_time,end_time\na,0,199\na,1,200\n", {},
         {"a_0_199": ("a.mp4", 0, 199), "a_1_200": ("a.mp4", 1, 200)}),
        ("full.csv", "video_id,start_time,end_time\na,0,199\nb,1,200\n", {},
         {"a": ("a.mp4", 0, 199), "b": ("b.mp4", 1, 200)}),
        ("videomme.csv", "video_id,videoID,duration\n001,a,short\n", {}, WHOLE),
        ("videomme.json", '[{"videoID":"a","video_id":"001"}]', {}, WHOLE),
        ("didemo.json", '[{"video":"twin.mov","times":[[4,4]]},{"video":"twin.mp4"}]', {},
         {"twin.mov": ("twin.mov", None, None), "twin.mp4": ("twin.mp4", None, None)}),
        ("charades_sta.txt", "a 24.3 30.4##a person sits, then stands.\n",
         {"start_column": 2, "end_column": 3}, {"a": ("a.mp4", 24.3, 30.4)}),
        ("msvd.csv", "VideoID,Start,End,Description\nmsvd,5,15,a cat\nmsvd,5,15,a pet\n", {},
         {"msvd": ("msvd_5_15.avi", None, None)}),
        ("vggsound.csv", "a.mp4,a dog barks\n", {}, WHOLE),
        ("vggsound.csv", 'sound,30,"dog, barking",test\na,30,video,test\n',
         {"start_column": 2, "duration": 10},
         {"sound": ("sound_000030.mp4", None, None), "a": ("a.mp4", 30, 40)}),
        ("ava.csv", "a,0902,0.1,0.1,0.6,0.9,12,0\n", {"id_column": 1}, WHOLE),
        ("ava.csv", "a,0902,0.1,0.1,0.6,0.9,12,0\n", {"whole_files": True}, WHOLE),
        ("seqmap.txt", "name\nSEQ-02\n", {}, {"SEQ-02": ("mot/SEQ-02/img1", None, None)}),
        ("raw.txt", "clip 6 0\n", {}, CLIP),
        ("raw.txt", "raw/clip 6 17 20\n", {"videos": False}, CLIP),
        ("other.csv", "movie,stars\na.mp4,4\n", {}, WHOLE),
        ("webvid.csv", "videoid,duration,created_time\na,PT00H03M20S,1700000000\n", {}, WHOLE),
    ],
)  # fmt: skip
def test_annotation_files(root, name, text, options, expected):
    assert read(root, name, text, **options) == expected


def test_parquet_reads_as_json_does(root):
    records = [{"video_id": "a", "start": 24.3, "end": 30.5}, {"video_id": "b", "end": None}]
    types = {"video_id": pa.string(), "start": pa.float32(), "end": pa.float64()}
    table = pa.Table.from_pylist(records, pa.schema(types))
    parquet.write_table(table.append_column("audio", [[b"\0", b""]]), root / "m.parquet")
    expected = {"a": ("a.mp4", 24.3, 30.5), "b": ("b.mp4", None, None)}
    assert read(root, "m.parquet", None) == read(root, "m.json", json.dumps(records)) == expected


def test_a_row_in_frames_whose_file_is_missing_gets_no_guessed_times(root):
    corpus = corpus_of(root, "m.csv", "path,start_frame,end_frame\na.mp4,2,400\ngone.mp4,2,4\n")
    assert [(entry.id, entry.start, entry.end) for entry in corpus] == [("a", 1, 200)]
    assert "gone.mp4: no such file" in corpus.unread["gone"]


def test_what_was_understood_is_said(root):
    text = "caption,clip_len,video,start_ms,end_ms\nhi,1,a,0,1000\nho,1,a,0,1000\nhe,1,clip,,\n"
    corpus = corpus_of(root, "m.csv", text)
    assert (corpus.census.videos, corpus.census.frame_folders) == (1, 1)
    assert corpus.manifests == [
        "m.csv, 3 rows: ids from video; segments from start_ms to end_ms, in milliseconds; "
        "not used: clip_len, caption"
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start_column": 9}, "no column 9"),
        ({"time_unit": "ticks"}, "--time-unit is s, ms"),
        ({"end_column": 3, "duration": 1}, "give one of"),
        ({"duration": float("nan")}, "not a number of seconds"),
        ({"whole_files": True, "duration": 1}, "uses no times"),
    ],
)
def test_bad_options(root, options, cause):
    with pytest.raises(ManifestError, match=cause):
        read(root, "m.csv", "path,start,end\na.mp4,1,2\n", **options)
