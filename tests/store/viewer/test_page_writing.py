"""Writing the page of any store: odd, empty, large, or with hostile text."""

import io

import numpy as np
import pytest
from PIL import Image

from support.looking import boxes, click, listed, texts
from support.pages import grey
from support.stores import make_store
from vidgraph.pipeline.errors import VideoError
from vidgraph.store.errors import StoreError
from vidgraph.store.maintenance import summary
from vidgraph.store.viewer.page import write_page


def test_a_frame_shows_its_boxes_and_masks(show, tmp_path):
    video = make_store(tmp_path / "store", 1)["video000"]
    page = show()
    click(page, ".film button", 0)
    tracks = video["tracks/ids"][0]
    for track, box in zip(tracks[tracks >= 0], video["objects/boxes"][0], strict=False):
        x = page.get_attribute(f'#frame [data-key="{track}"] .box', "x")
        assert float(x) == pytest.approx(box[0], abs=0.06)

    def brightness():
        return np.mean(Image.open(io.BytesIO(page.locator("#frame .box").first.screenshot())))

    masked = brightness()
    click(page, "#masks")
    assert masked > brightness() + 10


def test_ids_labels_speech_and_causes_stay_text(show, tmp_path, monkeypatch):
    text = "</script><!--<video src=x onerror=console.log(1)>\"'$data &amp; #犬"
    monkeypatch.setattr("support.stores.LABELS", [f"{text}{i}" for i in range(7)])
    make_store(tmp_path / "store", ["a", text], failures={f"{text}!": text})
    page = show()
    click(page, "#videos button", listed(page).index(text))
    page.reload()
    assert page.text_content("#title") == text
    for selector in (".failure", ".term", ".node", ".track", ".tag"):
        assert text in texts(page, selector)[0]
    assert not texts(page, "video")


@pytest.mark.parametrize("stages", [["frames"], ["frames", "objects"]])
def test_a_store_with_few_stages_and_no_sources(show, tmp_path, stages):
    def decode(record, numbers):
        raise VideoError("a.mp4: no such file")

    make_store(tmp_path / "store", 1, frames=1, stages=stages)
    page = show(decode=decode)
    assert "a.mp4: no such file" in page.inner_text("#trouble") and page.is_hidden("#graph")
    assert bool(texts(page, "#frame .box")) == ("objects" in stages)


def test_a_store_in_which_everything_failed(show, tmp_path):
    make_store(tmp_path / "store", 0, failures={"a": "cut short"})
    page = show()
    assert "no videos" in page.inner_text("nav") and "a cut short" in page.inner_text("#failures")


def test_a_large_store_is_sampled_and_a_long_video_thinned(show, tmp_path, monkeypatch):
    def black(record, numbers):
        return ((n, n / 25, np.zeros((2, 2, 3), np.uint8)) for n in numbers)

    monkeypatch.setattr(summary, "READ_VIDEOS", 10)
    make_store(tmp_path / "store", 30, frames=[100] + [2] * 29, per_part=30)
    page = show(decode=black, count=3)
    assert len(listed(page)) == 3 and "sample of 10" in page.inner_text("#labels")
    page = show(decode=black, ids=["video000"])
    assert 32 <= len(boxes(page, ".film button")) < 40 and "of 100" in page.inner_text("#lanes")


def test_another_file_is_never_replaced_and_a_wrong_id_is_named(story, tmp_path):
    (mine := tmp_path / "mine.html").write_text("mine")
    with pytest.raises(StoreError, match="not a vidgraph page"):
        write_page(story[0], mine, grey)
    assert mine.read_text() == "mine"
    with pytest.raises(StoreError, match="no video 'typo'"):
        write_page(story[0], tmp_path / "new.html", grey, ["typo"])
