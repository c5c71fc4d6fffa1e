import json

import vidgraph
from support.stores import LABELS, PREDICATES, SMALL, add_video, make_store
from vidgraph.store.maintenance import summary as summaries
from vidgraph.store.maintenance.summary import describe, format_bytes, summarise
from vidgraph.store.writer import Writer


def test_a_small_store_is_counted_exactly(tmp_path):
    failures = {
        "a": "/my videos/a.mp4: cut after 12 frames",
        "b": "s3://bucket/b.mp4: cut after 7 frames",
        "\x1b[2J": "no video stream",
    }
    written = make_store(tmp_path, 5, failures=failures)
    summary = json.loads(json.dumps(summarise(vidgraph.open(tmp_path))))
    assert (summary["videos"], summary["failed"], summary["estimated"]) == (5, 3, False)
    assert summary["bytes"] == sum(a.nbytes for arrays in written.values() for a in arrays.values())
    assert summary["arrays"]["objects/boxes"]["shape"] == [None, 6, 4]
    assert summary["stages"]["objects"]["settings"] == {"count": 6}
    for item in summary["labels"]:
        label = LABELS.index(item["label"])
        assert item["videos"] == sum(label in video["tracks/labels"] for video in written.values())
    expected = {
        (LABELS[video["tracks/labels"][s]], PREDICATES[p], LABELS[video["tracks/labels"][o]])
        for video in written.values()
        for s, p, o, _, _ in video["graph/spans"]
    }
    assert {(r["subject"], r["predicate"], r["object"]) for r in summary["relations"]} == expected
    assert [group["examples"] for group in summary["failures"]] == [["a", "b"], ["\x1b[2J"]]
    text = describe(summary)
    assert "5 videos, 0:00:16 of footage" in text and "no video stream" in text
    assert "\x1b" not in text and "sample" not in text


def test_a_large_store_is_sampled_and_says_so(tmp_path, monkeypatch):
    make_store(tmp_path, 0, stages=SMALL)
    writer = Writer(tmp_path)
    for number in range(400):
        add_video(writer, str(number), stages=SMALL if number < 100 else ["frames"])
    writer.commit()
    monkeypatch.setattr(summaries, "COUNTED_VIDEOS", 200)
    summary = summarise(vidgraph.open(tmp_path))
    assert summary["videos"] == summary["stages"]["frames"]["videos"] == 400
    assert summary["estimated"] and 70 < summary["stages"]["tracks"]["videos"] < 130
    assert "estimated from a sample of 200" in describe(summary)


def test_an_empty_store(tmp_path):
    make_store(tmp_path, 0)
    assert "0 videos, 0 B, 0 failed" in describe(summarise(vidgraph.open(tmp_path)))


def test_sizes():
    assert list(map(format_bytes, [999, 1000, 2.6e12])) == ["999 B", "1.0 kB", "2.6 TB"]
