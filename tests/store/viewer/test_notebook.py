"""A store in a real IPython shell."""

import base64
import io
import pickle
import re
from collections.abc import Mapping
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from IPython.core.completer import provisionalcompleter
from PIL import Image, ImageColor

import vidgraph
from support.notebooks import html_of, ipython
from support.pages import SAID, grey, write_story
from support.stores import commit_video, make_store
from vidgraph.store.errors import StoreError
from vidgraph.store.search.hits import Hit, Hits
from vidgraph.store.viewer.pictures import PALETTE


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    write_story(path := tmp_path_factory.mktemp("story") / "store")
    return vidgraph.open(path)


class Shown(HTMLParser):
    def __init__(self, thing):
        super().__init__()
        self.tags, self.texts, html = set(), [], html_of(thing)
        self.feed(html)
        files = (io.BytesIO(base64.b64decode(data)) for data in re.findall('base64,(.*?)"', html))
        self.pictures = [np.array(Image.open(file)) for file in files]
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_a_store_is_a_mapping(store):
    assert isinstance(store, Mapping) and list(store.keys()) == store.ids
    assert [(id, video.id) for id, video in store.items()] == [(id, id) for id in store.ids]
    assert store.get("typo", 7) == store.get(3, 7) == 7 and store.get("typo") is None
    assert {store: 1}[store] == 1 and store != vidgraph.open(store.url)


def test_ids_and_arrays_are_completed_and_internals_are_not(store):
    shell = ipython()
    shell.push({"store": store, "video": store["drive"]})

    def completed(text):
        with provisionalcompleter():
            return {each.text for each in shell.Completer.completions(text, len(text))}

    assert {"carry", "circus", "crowd"} <= completed('store["c')
    assert any(text.endswith("boxes") for text in completed('video["objects/b'))
    names = {text.rpartition(".")[2] for text in completed("store.") | completed("video.")}
    assert {"ids", "to_pandas", "spans"} <= names and not {"snapshot", "consult", "digest"} & names
    dataset = vidgraph.Dataset(store, "id", ["drive"])
    assert "object at" not in repr([store.tables, store.stages, dataset])


def test_a_miss_suggests_near_matches(store):
    for mapping, wrong, right in [
        (store, "cirkus", "circus"),
        (store, "Drive", "drive"),
        (store, "zebra", None),
        (store, "drive.mp4", "drive"),
        (store, "cut3", None),
        (store["drive"], "object/boxes", "objects/boxes"),
        (store["drive"], "boxes", "objects/boxes"),
        (store["drive"], "tracks", "tracks/ids"),
    ]:
        with pytest.raises(KeyError) as caught:
            mapping[wrong]
        message = str(pickle.loads(pickle.dumps(caught.value)))
        assert f"Did you mean {right!r}" in message if right else "Did you" not in message, wrong


def test_tables_are_those_of_the_parquet_export(tmp_path):
    make_store(tmp_path / "store", 3)
    vidgraph.export(tmp_path / "store", "parquet", tmp_path / "out")
    store = vidgraph.open(tmp_path / "store")
    for name in "detections", "tracks", "relations", "spans":
        written = pd.read_parquet(tmp_path / f"out/{name}.parquet")
        pd.testing.assert_frame_equal(store.to_pandas(name), written)
        own = written[written.video == "video001"].reset_index(drop=True)
        pd.testing.assert_frame_equal(store["video001"].to_pandas(name), own)
        assert len(own) == len(store.to_arrow(name, ["video001"])) > 0
    with pytest.raises(StoreError, match="choose from detections"):
        store.to_pandas("boxes")
    commit_video(tmp_path / "store", "unfinished")
    with pytest.warns(UserWarning, match="1 of 4 videos are left out"):
        assert len(vidgraph.open(tmp_path / "store").to_arrow("spans")) == len(written)


def test_a_store_and_a_data_set_say_what_they_hold(store):
    text = Shown(store).text
    for fact in "5 videos", "person (4)", "dog ride bicycle (1)", "12 N of 80 frames decode":
        assert fact in text
    dataset = vidgraph.Dataset(store, ["id", "objects/boxes"], store.ids, top=3)
    assert "objects/boxes (8, 3, 4) torch.float32" in Shown(dataset).text


def test_a_video_shows_its_frames_with_boxes_drawn(store, monkeypatch):
    assert "No pictures: /videos/a walk.mp4" in Shown(store["a walk"]).text
    monkeypatch.setattr("vidgraph.jobs.view.stored_frames", grey)
    shown = Shown(store["a walk"])
    assert "person 0 ride bicycle 1" in shown.text and SAID[0][2] in shown.text
    assert [round(picture[-1, -1, 0] / 3) for picture in shown.pictures] == list(range(5, 80, 10))
    left, top, _, bottom = store["a walk"]["objects/boxes"][7, 1] * 400 / 320
    edge = shown.pictures[7][int(top + bottom) // 2, int(left) + 1]
    assert edge.tolist() == pytest.approx(ImageColor.getrgb(PALETTE[1]), abs=50)


def test_hits_show_their_frames_in_order(store, monkeypatch):
    monkeypatch.setattr("vidgraph.jobs.view.stored_frames", grey)
    found = [Hit("drive", 1, 2, 3.5, 35, 1.4), Hit("a walk", *SAID[1][:2], 2, text=SAID[1][2])]
    shown = Shown(Hits(found, "a <b>paper", store))
    assert [round(picture[-1, -1, 0] / 3) for picture in shown.pictures] == [35, 60]
    for fact in "a <b>paper", "1. drive 1.0 to 2.0 s · score 3.50", SAID[1][2]:
        assert fact in shown.text


def test_ids_labels_and_causes_stay_text(tmp_path, monkeypatch):
    text = '<script>alert("$x$")</script>'
    monkeypatch.setattr("support.stores.LABELS", [f"{text}{i}" for i in range(7)])
    make_store(tmp_path / "store", [f"{text}\udcff"], failures={"b": text})
    store = vidgraph.open(tmp_path / "store")
    for thing in store, store[store.ids[0]], vidgraph.Dataset(store, "id", store.ids):
        shown = Shown(thing)
        assert text in shown.text and "script" not in shown.tags and shown.text.encode()
