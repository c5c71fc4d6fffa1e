"""The page, in real Chromium."""

import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from support.stores import LABELS, PREDICATES, make_store
from vidgraph.store.errors import StoreError
from vidgraph.store.viewer import overview
from vidgraph.store.viewer.page import write_page


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Write the page of tmp_path/store and open it. It must raise nothing and request nothing."""
    context = browser.new_context(offline=True, viewport={"width": 1440, "height": 1100})
    page, out, faults = context.new_page(), tmp_path / "page.html", []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda r: r.url.startswith(("data:", out.as_uri())) or faults.append(r.url))

    def show(**options):
        write_page(tmp_path / "store", out, **options)
        page.goto(out.as_uri())
        return page

    yield show
    context.close()
    assert not faults


def black(id, source, numbers):
    return ((number, np.zeros((240, 320, 3), np.uint8)) for number in numbers)


def attributes(page, selector, name):
    script = "(all, name) => all.map((one) => one.getAttribute(name))"
    return page.locator(selector).evaluate_all(script, name)


def test_a_frame_shows_its_boxes_masks_and_graph(show, tmp_path):
    video = make_store(tmp_path / "store", 1)["video000"]
    page = show(frames=black)
    page.locator("#strip button").nth(3).click()
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#position").startswith("Frame 45 ") and page.is_hidden("#notice")
    valid, edges = video["objects/valid"][4], video["graph/edges"]
    for track, box in zip(video["tracks/ids"][4, valid], video["objects/boxes"][4], strict=False):
        (x,) = attributes(page, f'#frame [data-key="{track}"] .box', "x")
        assert float(x) == pytest.approx(box[0], abs=0.06)
    assert (
        page.locator("#graph .node").count() == page.locator("#frame .mask").count() == sum(valid)
    )
    words = page.locator("#graph .edge").all_text_contents()
    assert words == [PREDICATES[p] for p in edges[edges[:, 0] == 4, 2]]
    assert page.locator(".shot").count() == len(video["shots/start"])
    assert page.locator(".lane img").count() == len(video["keyframes/index"])

    def brightness():
        return np.mean(Image.open(io.BytesIO(page.locator("#frame .box").first.screenshot())))

    masked = brightness()
    page.uncheck("#masks")
    assert masked > brightness() + 10


def test_choosing_an_object_highlights_it_everywhere(show, tmp_path):
    make_store(tmp_path / "store", 1)
    page = show(frames=black)
    page.click('#graph .node[data-key="1"]')
    for place in ("#frame .object", "#graph .node", "#timeline .track"):
        assert attributes(page, f"{place}.chosen", "data-key") == ["1"]
    assert attributes(page, "#strip .chosen", "data-of") == ["1"] * 8
    assert "0 1" in attributes(page, ".span.chosen", "data-of")
    page.locator("#strip button").last.click()
    assert attributes(page, "#frame .object.chosen", "data-key") == ["1"]
    page.keyboard.press("Escape")
    assert page.locator(".chosen, .faded").count() == 0


def test_the_overview_counts_and_filters(show, tmp_path):
    failures = {id: f"/videos/{id}.mp4: no such file" for id in "xy"} | {"z": "cut short"}
    written = make_store(tmp_path / "store", 8, failures=failures)
    page = show()
    assert page.locator("#counts b").all_inner_texts()[:2] == ["8", "3"]
    assert page.locator("#failures summary").all_inner_texts() == ["2 no such file", "1 cut short"]
    dogs = [id for id, v in written.items() if LABELS.index("dog") in v["tracks/labels"]]
    riding = [id for id in dogs if PREDICATES.index("ride") in written[id]["graph/edges"][:, 2]]
    assert 0 < len(riding) < len(dogs) < 8
    assert page.inner_text('#labels [title="dog"]').split() == ["dog", str(len(dogs))]
    page.click('#labels [title="dog"]')
    assert attributes(page, "#videos button", "title") == dogs
    page.click('#relations [title="ride"]')
    assert attributes(page, "#videos button", "title") == riding
    page.fill("#search", "nothing like it")
    assert page.is_hidden("#video") and "No video" in page.inner_text("#videos")


def test_ids_labels_and_causes_stay_text(show, tmp_path, monkeypatch):
    text = "</script><!--<img src=x onerror=console.log(1)>\"'$data &amp; 犬"
    monkeypatch.setattr("support.stores.LABELS", [f"{text}{i}" for i in range(7)])
    make_store(tmp_path / "store", [text], failures={f"{text}!": text})
    page = show()
    assert page.text_content("#title") == text
    for selector in ("#failures summary", ".term", ".node text", ".track"):
        assert text in page.locator(selector).first.text_content()
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("stages", [["frames"], ["frames", "objects"]])
def test_a_store_with_few_stages_and_no_sources(show, tmp_path, stages):
    make_store(tmp_path / "store", 1, frames=1, stages=stages)
    page = show()
    assert page.is_visible("#notice") and "no graph stage" in page.inner_text("#graph")
    assert bool(page.locator("#frame .box").count()) == ("objects" in stages)


def test_a_store_in_which_everything_failed(show, tmp_path):
    make_store(tmp_path / "store", 0, failures={"a": "cut short"})
    page = show()
    assert "no videos" in page.inner_text("#videos") and "cut short" in page.inner_text("#failures")


def test_a_large_store_is_sampled_and_a_long_video_thinned(show, tmp_path, monkeypatch):
    monkeypatch.setattr(overview, "SURVEYED", 10)
    make_store(tmp_path / "store", 30, frames=[100] + [2] * 29, per_part=30)
    page = show(count=3)
    assert page.text_content("#shown") == "Showing 3 of 30 videos"
    assert "sample of 10" in page.inner_text("#labels")
    page = show(ids=["video000"])
    assert page.locator("#strip button").count() == 32 and "32 of 100" in page.inner_text("#facts")


def test_another_file_is_never_replaced_and_a_wrong_id_is_named(tmp_path):
    make_store(tmp_path / "store", 1)
    (mine := tmp_path / "mine.html").write_text("mine")
    with pytest.raises(StoreError, match="not a vidgraph page"):
        write_page(tmp_path / "store", mine)
    assert mine.read_text() == "mine"
    with pytest.raises(StoreError, match="no video 'typo'"):
        write_page(tmp_path / "store", tmp_path / "new.html", ["typo"])
