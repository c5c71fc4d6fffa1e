"""Images and clips of real files. Frame n is grey 6 n, at 10 a second, with a cut at frame 20."""

import json
import shutil

import av
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import vidgraph
from support.awkward import GOOD, awkward, colour_error, read_barcode, run_ffmpeg
from support.stores import LABELS, PREDICATES, declare, put, specs
from vidgraph.jobs.cli import main
from vidgraph.jobs.exports.mp4 import write_mp4
from vidgraph.pipeline.video.sources import open_video
from vidgraph.store.errors import StoreError
from vidgraph.store.format.spec import StageSpec
from vidgraph.store.writer import Writer

PERSON, BICYCLE = LABELS.index("person"), LABELS.index("bicycle")
NEAR, RIDE = PREDICATES.index("near"), PREDICATES.index("ride")
ODD = "../$(x) %d"
RESULTS = {  # of the sampled frames 5, 15, 25 and 35
    "shots/start": [0, 20, 38],
    "keyframes/index": [2, 12, 24, 39],
    "objects/boxes": np.zeros((4, 3, 4)),
    "objects/labels": [[PERSON, BICYCLE, PERSON]] * 4,
    "objects/scores": [[0.9, 0.8, 0.1]] * 4,
    "objects/valid": [[True] * 3] * 4,
    "tracks/ids": [[0, 1, -1], [0, 1, -1], [2, -1, -1], [2, 1, -1]],
    "tracks/labels": [PERSON, BICYCLE, PERSON],
    "graph/edges": [[1, 0, NEAR, 1], [1, 0, RIDE, 1], [3, 0, RIDE, 1]],
    "graph/scores": [0.9, 0.6, 0.7],
    "graph/spans": [[0, NEAR, 1, 1, 1], [0, RIDE, 1, 1, 1], [2, RIDE, 1, 3, 3]],
    "graph/span_scores": [0.9, 0.6, 0.7],
    "speech/text": ["Ça va?", 'He said "go".', "Bye."],
    "speech/start": [0.1, 1.5, 4.2],
    "speech/end": [0.5, 2.5, 4.9],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two copies of a video whose left channel beeps from 1.2 s to 1.5 s, and their store."""
    folder = tmp_path_factory.mktemp("footage")
    frames = np.arange(0, 240, 6, np.uint8).repeat(48 * 64)
    tone = r"aevalsrc=0.5*sin(2*PI*440*t)*between(t\,1.2\,1.5)|0:d=4"
    picture = "-f rawvideo -pix_fmt gray -s 64x48 -r 10 -i -".split()  # noqa: SIM905
    sound = "-f", "lavfi", "-i", tone
    run_ffmpeg(*picture, *sound, "-pix_fmt", "yuv420p", folder / "a.mp4", data=frames.tobytes())
    shutil.copy(folder / "a.mp4", folder / "b.mp4")
    (folder / "m.csv").write_text(f"id,path\na,a.mp4\n{ODD},b.mp4\n")
    vidgraph.extract(folder / "m.csv", folder / "bare", settings={"frames.count": 4}, only="frames")
    return folder


def store_with(folder, tmp_path, *stages):
    store = shutil.copytree(folder / "bare", tmp_path / "store")
    added = [spec for spec in [*specs(), StageSpec("speech")] if spec.name in stages]
    declare(store, [vidgraph.open(store).stages["frames"], *added])
    writer = Writer(store)
    for id in "a", ODD:
        arrays = {name: np.array(v) for name, v in RESULTS.items() if name.startswith(stages)}
        record = vidgraph.open(store)[id]
        put(writer, id, arrays, record.footage, stored=record)
    writer.close()
    return store


@pytest.fixture(scope="module")
def store(folder):
    return store_with(folder, folder, "shots", "keyframes", "objects", "tracks", "graph", "speech")


def lines_of(out):
    return [json.loads(line) for line in (out / "metadata.jsonl").read_text().splitlines()]


def test_images_are_the_keyframes_with_what_is_seen_and_said(store, tmp_path):
    assert vidgraph.export(store, "images", tmp_path, ["a", ODD]) == (2, {})
    lines = lines_of(tmp_path)
    assert [line["id"] for line in lines] == ["a"] * 4 + [ODD] * 4
    for line in lines:
        assert (file := tmp_path / line["file_name"]).resolve().is_relative_to(tmp_path)
        assert round(np.mean(Image.open(file)) / 6) == line["frame"] == round(10 * line["time"])
    column = {key: [line[key] for line in lines[:4]] for key in lines[0]}
    assert (column["start"], column["end"]) == ([0, 0.7, 2, 3.8], [0.7, 2, 3.8, 4])
    assert column["seen_at"] == [0.5, 1.5, 2.5, None]  # no frame of the last shot was sampled
    assert column["objects"] == [["person 1", "bicycle"]] * 2 + [["person 2"], None]
    assert column["words"] == ["Ça va?", 'He said "go".', 'He said "go".', "Bye."]
    assert column["text"][1] == (
        "At 1.2 s. Objects: person 1, bicycle. "
        'Relations: person 1 ride bicycle; person 1 near bicycle. Said: He said "go".'
    )


def test_images_make_do_with_the_stages_that_there_are(folder, tmp_path, caplog):
    vidgraph.export(store_with(folder, tmp_path, "objects"), "images", tmp_path / "out", "a")
    lines = lines_of(tmp_path / "out")
    assert [line["frame"] for line in lines] == [5, 15, 25, 35] and "no keyframes" in caplog.text
    assert [lines[0][key] for key in ("relations", "words")] == [None, None]
    assert lines[0]["text"] == "At 0.5 s. Objects: person, bicycle."


def decoded(path):
    with av.open(path) as container:
        frames = list(container.decode(video=0))
        length = float(container.streams.video[0].duration * container.streams.video[0].time_base)
    return [frame.to_ndarray(format="rgb24") for frame in frames], [f.time for f in frames], length


def test_a_clip_has_just_the_frames_of_its_span_and_their_sound(store, tmp_path):
    vidgraph.export(store, "clips", tmp_path, "a", predicate="ride")
    first, second = lines_of(tmp_path)
    assert first["file_name"] == "a/000011-000019_person-0_ride_bicycle-1.mp4"
    assert [second[key] for key in ("start", "end", "subject", "score")] == [
        3.1,
        3.8,
        "person",
        0.7,
    ]
    frames, _, length = decoded(tmp_path / first["file_name"])
    assert [round(frame.mean() / 6) for frame in frames] == list(range(11, 20))
    assert length == pytest.approx(0.9)
    with av.open(tmp_path / first["file_name"]) as container:
        left, right = np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)])
    assert np.flatnonzero(abs(left) > 0.25)[[0, -1]] / 48000 == pytest.approx([0.1, 0.4], abs=0.005)
    assert abs(right).max() < 0.01 and len(left) / 48000 == pytest.approx(0.9, abs=0.025)


def test_the_best_spans_are_cut_and_another_choice_needs_another_folder(store, tmp_path):
    vidgraph.export(store, "clips", tmp_path, top=3)
    assert sorted(line["score"] for line in lines_of(tmp_path)) == [0.7, 0.9, 0.9]
    assert len(list(tmp_path.rglob("*.mp4"))) == 3
    with pytest.raises(StoreError, match="made with --top 3"):
        vidgraph.export(store, "clips", tmp_path, kind="learned")


@pytest.mark.parametrize("name", ["vfr.mkv", "rotate_90.mp4", "odd_321x181.webm", "one_frame.mp4"])
def test_a_clip_is_upright_true_in_colour_and_keeps_its_times(name, tmp_path):
    rows = range(GOOD[name].frames)[-70::][:25]
    with open_video(awkward(name)) as reader:
        write_mp4(reader, rows, tmp_path / "clip.mp4")
    frames, times, _ = decoded(tmp_path / "clip.mp4")
    assert [read_barcode(frame) for frame in frames] == list(rows)
    assert times == pytest.approx(reader.times[rows] - reader.times[rows[0]], abs=1e-4)
    assert colour_error(frames[0]) < 8


def test_a_lost_source_fails_alone_and_may_be_found_elsewhere(folder, store, tmp_path):
    def run(*options):
        arguments = ["export", store, "--format=clips", "--kind=learned", "-o", tmp_path / "out"]
        return CliRunner().invoke(main, list(map(str, [*arguments, *options])))

    (tmp_path / "moved").mkdir()
    moved = (folder / "b.mp4").rename(tmp_path / "moved/b.mp4")
    try:
        assert (result := run()).exit_code == 1 and "b.mp4: no such file" in result.output
        assert [line["id"] for line in lines_of(tmp_path / "out")] == ["a", "a"]
        assert run("--videos", moved.parent).exit_code == 0
        assert len(lines_of(tmp_path / "out")) == len(list(tmp_path.glob("out/*/*.mp4"))) == 4
    finally:
        moved.rename(folder / "b.mp4")
