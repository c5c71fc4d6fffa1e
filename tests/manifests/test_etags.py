import os
import time

from vidgraph.manifests import etags as tagging
from vidgraph.manifests.entry import Entry
from vidgraph.manifests.etags import etags


def test_a_etag_follows_the_file_the_segment_and_the_boxes_but_not_the_path(tmp_path):
    video, boxes = tmp_path / "a.mp4", tmp_path / "a.txt"
    video.write_text("one")
    boxes.write_text("")
    entry = Entry("a", str(video))
    boxed = entry._replace(boxes=str(boxes))
    seen = etags([entry, entry._replace(start=1), entry._replace(end=1), boxed])
    boxes.write_text("1,1,0,0,5,5")
    seen += etags([boxed])
    os.utime(video, (1, 1))
    seen += etags([entry])
    assert len(set(seen)) == 6 and all(0 <= number < 2**63 and size == 3 for number, size in seen)
    moved = video.rename(tmp_path / "b.mp4")
    assert etags([entry, Entry("b", str(moved))]) == [f"{video}: no such file", seen[-1]]


def test_a_folder_of_frames_changes_with_any_frame_but_not_with_clutter(tmp_path):
    for name in ("1.png", "2.png"):
        (tmp_path / name).touch()
    entries = [Entry("a", str(tmp_path))]
    before = etags(entries)
    (tmp_path / ".DS_Store").touch()
    assert etags(entries) == before
    (tmp_path / "2.png").write_text("other")
    assert etags(entries) != before


def test_a_slow_file_system_gives_the_same_etags_in_order(tmp_path, monkeypatch):
    entries = [Entry(str(i), __file__, end=i + 1) for i in range(100)]
    expected, version = etags(entries), tagging._local_version
    monkeypatch.setattr(tagging, "_local_version", lambda p: time.sleep(0.02) or version(p))
    assert etags(entries) == expected
