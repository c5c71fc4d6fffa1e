"""Ids match in one way, wherever they are given."""

import os

import pytest
from click.testing import CliRunner

import vidgraph
from support.commands import write_clip
from vidgraph.jobs.cli import main
from vidgraph.jobs.view import view
from vidgraph.store.errors import StoreError
from vidgraph.store.matcher import match_ids


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root = tmp_path_factory.mktemp("ids")
    rows = ["1106/401,401.mp4,,", "v_Ab,v_Ab.mp4,,", "7,video7.mp4,,", "x/01,x.mp4,,"]
    rows += ["y/01,y.mp4,,", '"name, 5",n.mp4,,', ",talk.mp4,0,0.2", ",talk.mp4,0.2,0.4"]
    rows += ["intro,lecture.mp4,0,0.2", "outro,lecture.mp4,0.2,0.4"]
    clip = write_clip(root / "clip.mp4", 0)
    for name in {row.split(",")[-3] for row in rows}:
        os.link(clip, root / name)
    (root / "m.csv").write_text("\n".join(["id,path,start,end", *rows]))
    vidgraph.extract(root / "m.csv", root / "store", only="frames")
    return root / "store"


def copied(store, folder, text, *options):
    (folder / "ids.csv").write_text(text)
    arguments = ["copy", store, "-o", folder / "new", "--ids", folder / "ids.csv", *options]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    return result.output if result.exit_code else vidgraph.open(folder / "new").ids


def test_names_match_alike_everywhere(store, tmp_path):
    names = ["401", "Ab", "video7", "z/x/01.mp4"]
    ids = ["1106/401", "v_Ab", "7", "x/01"]
    assert vidgraph.Dataset(store, ["frames/index"], names).ids == ids
    assert view(store, tmp_path / "page.html", names) == ids
    assert copied(store, tmp_path, "\n".join(names)) == sorted(ids)


def test_a_name_that_could_be_two_videos_is_refused(store):
    opened = vidgraph.open(store)
    assert match_ids(opened, ["007", "9/1107/40"]) == ["007", "9/1107/40"]
    for names, cause in (["01"], "x/01 or y/01"), (["talk"], "talk_0"), (["a/7", "b/7"], "both"):
        with pytest.raises(StoreError, match=cause):
            match_ids(opened, names)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("name, 5\n7\n", [], ["7", "name, 5"]),
        ("video,qid,question\n401,7,why\n401,8,how\n", [], ["1106/401"]),
        ("youtube_id,start_time\nAb,130\n", [], ["v_Ab"]),
        ("video,start,end\ntalk,0.2,0.4\nlecture,0,0.2\n", [], ["intro", "talk_0.2_0.4"]),
        ("talk 0 200##hello\n", ["--start-column=2", "--end-column=3", "--time-unit=ms"],
         ["talk_0_0.2"]),
        ("id,path\noutro,lecture.mp4\n", [], ["outro"]),
    ],
)  # fmt: skip
def test_ids_may_come_from_an_annotation_file(store, tmp_path, text, options, expected):
    assert copied(store, tmp_path, text, *options) == expected


def test_another_segment_is_no_match(store, tmp_path):
    assert "'intro_0.1_0.3' is not in" in copied(store, tmp_path, "video,start,end\nintro,0.1,0.3")
