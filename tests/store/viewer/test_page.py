"""The page, in real browsers."""

import shlex
from functools import partial
from itertools import combinations

import numpy as np
import pytest

import vidgraph
from support.browsers import firefox
from support.looking import LAPTOP, NARROW, boxes, click, in_view, listed, place, texts, touch
from support.pages import INDEX, KEYFRAMES, SAID, SHOTS, grey, spoken, write_store
from vidgraph.store.format.spec import StageSpec
from vidgraph.store.maintenance import summary
from vidgraph.store.search.hits import Hit, Hits


def test_a_place_survives_a_reload_and_going_back_and_can_be_linked_to(visit):
    page = visit("video=carry&frame=5")
    click(page, '#videos [data-video="a walk"]')
    click(page, ".film button", 2)
    page.keyboard.press("ArrowRight")
    click(page, '#graph .node[data-key="2"]')
    link = page.evaluate("location.href")
    page.reload()
    assert place(page) == ("a walk", 35) and texts(page, ".node.chosen") == ["dog 2"]
    click(page, '#videos [data-video="drive"]')
    page.go_back()
    assert place(page) == ("a walk", 35) and page.evaluate("location.href") == link
    page.go_back(), page.go_back()
    assert place(page) == ("carry", 5)
    visit("video=gone&frame=x&hit=9&object=99&said=7")
    assert "gone, which is not on this page" in page.inner_text("#lost")


def test_either_end_of_a_shot_leads_into_that_shot(visit):
    page = visit("video=a+walk&frame=75")
    for shot, (first, stop) in enumerate(zip(SHOTS, [*SHOTS[1:], 80], strict=True)):
        for along in 0.05, 0.95:
            click(page, ".shot", shot, along)
            _, frame = place(page)
            assert first <= frame < stop
            (position,) = texts(page, "#position")
            assert position.endswith(f"{frame / 25:.1f} s · shot {shot + 1} of 4")


def test_each_keyframe_has_a_picture_of_its_own_that_shows_it_large(visit):
    page = visit("video=a+walk")
    assert not any(touch(*pair) for pair in combinations(boxes(page, ".keyframe img"), 2))
    for nth, number in enumerate(KEYFRAMES):
        click(page, ".keyframe img", nth)
        assert place(page) == ("a walk", number)
    page.keyboard.press("ArrowLeft")
    assert place(page) == ("a walk", 75)


def test_what_happens_comes_first_with_scores_and_spatial_relations_are_a_click_away(visit):
    page = visit("video=a+walk&frame=55")
    assert all(in_view(page, card) for card in ("#frame", "#graph", "#timeline"))
    assert texts(page, "#graph .words") == ["ride 0.87"]
    rows = ["person 0 ride bicycle 10.87", "dog 2 approaches person 00.64"]
    assert texts(page, ".relation") == rows
    click(page, "#spatial")
    assert texts(page, "#graph .words") == ["ride 0.87", "near 0.50"]
    assert texts(page, ".relation") == [*rows, "person 0 near dog 20.50"]


@pytest.mark.parametrize(("size", "spatial"), [(LAPTOP, ""), (LAPTOP, "1"), (NARROW, "1")])
def test_in_a_crowded_graph_nothing_is_covered_and_no_node_moves(visit, story, size, spatial):
    page, seats = visit(f"video=crowd&frame=5&spatial={spatial}", size), {}
    edges = story[0]["crowd"]["graph/edges"]
    for t in range(len(INDEX)):
        nodes, names, words, heads = (
            boxes(page, f"#graph {part}") for part in (".node", ".name", ".words", "polygon")
        )
        assert not any(touch(*pair) for pair in combinations([*nodes, *names, *words], 2))
        assert not any(touch(head, text) for head in heads for text in [*names, *words])
        here = edges[edges[:, 0] == t, 2]
        drawn, wanted = len(texts(page, ".words div")), len(here) if spatial else sum(here >= 3)
        (hint,) = texts(page, "#hint")
        assert drawn == wanted or (wanted > 15 and hint.startswith(f"{drawn} of {wanted}"))
        for name, box in zip(texts(page, ".node"), nodes.tolist(), strict=True):
            assert seats.setdefault(name, box) == box
        page.keyboard.press("ArrowRight")
    assert len(seats) >= 10


@pytest.mark.parametrize("size", [LAPTOP, NARROW])
def test_a_relations_name_brings_its_frame_into_view(visit, story, size):
    page = visit("video=crowd&frame=5&spatial=1", size)
    page.locator(".relation button.title").last.click()
    key = page.get_attribute(".relation.chosen", "data-relation")
    subject, target, predicate = key.split(" ", 2)
    (span,) = story[0]["crowd"].spans(subject=int(subject), predicate=predicate, object=int(target))
    assert INDEX[span.first] <= place(page)[1] <= INDEX[span.last] and in_view(page, "#frame")
    assert len(boxes(page, "#frame .chosen")) == 2 and len(boxes(page, ".edge.chosen")) == 1


def test_a_chosen_objects_rows_stand_alone(visit, story):
    page, spans = visit("video=crowd&frame=25&spatial=1"), story[0]["crowd"].spans()
    click(page, '#frame [data-key="3"]')
    own = [span for span in spans if 3 in (span.subject, span.object)]
    assert len(boxes(page, ".relation")) == len(own) > 1 and len(boxes(page, ".track")) == 1
    page.keyboard.press("Escape")
    assert len(boxes(page, ".relation")) == len(spans) and not texts(page, ".chosen, .faded")


def test_a_narrow_window_shows_whole_names_and_the_frame_on_its_first_screen(visit):
    page = visit("video=crowd&spatial=1", NARROW)
    page.evaluate("scrollTo(0, 0)")
    cut = """() => [...document.querySelectorAll("html, .title, .term, .name, #videos button")]
        .filter((one) => one.clientWidth && one.scrollWidth > one.clientWidth + 1).length"""
    assert page.evaluate(cut) == 0 and in_view(page, "#frame")


def test_the_keyboard_alone_reaches_videos_shots_keyframes_and_spans(visit):
    page = visit("video=a+walk&frame=5")
    page.reload()

    def tab_to(selector):
        for count in range(1, 12):
            page.keyboard.press("Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return count
        pytest.fail(f"Tab does not reach {selector}")

    assert tab_to("#videos button") <= 3
    tab_to(".shot")
    page.keyboard.press("ArrowRight")
    assert SHOTS[1] <= place(page)[1] < SHOTS[2]
    tab_to(".keyframe")
    page.keyboard.press("End")
    assert place(page)[1] == KEYFRAMES[-1]
    tab_to(".relation button")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert texts(page, ".span:focus") == [""] and place(page)[1] == 55


def test_the_filter_takes_whole_words_and_whole_relations(visit):
    page = visit()
    for text, ids in {
        "car": ["drive"],
        "person ride": ["a walk", "crowd", "drive"],
        "Person ride car": ["drive"],
        "dog ride": ["circus"],
        "ride dog": [],
        "light": ["crowd"],
        "dog bicycle": ["a walk", "circus"],
        "a newspaper": ["a walk"],
        "circ": ["circus"],
    }.items():
        page.fill("#filter", text)
        assert listed(page) == ids, text
    page.fill("#filter", "")
    page.click('.term[data-name="dog"]')
    page.click('.term[data-name="ride"]')
    assert listed(page) == ["circus"]
    click(page, "#videos button")
    assert place(page) in [("circus", 25), ("circus", 35)]


def test_a_filter_names_the_videos_that_the_page_lacks_and_how_to_see_them(show, story):
    page = show(story[0], ids=["carry"])
    page.click('.term[data-name="dog"]')
    assert "2 matching videos of the store are not on this page" in page.inner_text("#elsewhere")
    command = shlex.split(page.inner_text("#elsewhere code"))
    assert command[1:] == ["view", story[0].url, "-o", "more.html", "--", "a walk", "circus"]


def test_labels_are_counted_as_info_counts_them(visit, story):
    counts = [f"{row['label']} {row['videos']}" for row in summary.summarise(story[0])["labels"]]
    assert texts(visit(), "#labels .term") == counts and "car 1" in counts


def test_each_failed_file_has_its_own_message(visit, story):
    page = visit()
    click(page, "#counts button")
    assert texts(page, "#failures details summary") == ["12 N of 80 frames decode"]
    assert texts(page, ".failure") == [f"{id} {why}" for id, why in story[0].failures.items()]
    assert len(boxes(page, ".failure")) == 12


def test_the_filter_keeps_the_place(visit):
    page = visit("video=a+walk&frame=25&object=2")
    for text in "dog", "nothing like it", "":
        page.fill("#filter", text)
        assert place(page) == ("a walk", 25) and texts(page, ".node.chosen") == ["dog 2"]


def test_a_box_is_chosen_though_play_redraws_it_during_the_click(visit):
    page = visit("video=a+walk&frame=5")
    click(page, "#play")
    left, top, right, bottom = boxes(page, '#frame [data-key="1"]')[0]
    page.mouse.move((left + right) / 2, (top + bottom) / 2)
    page.mouse.down()
    page.wait_for_function("(was) => location.hash !== was", arg=page.evaluate("location.hash"))
    page.mouse.up()
    assert texts(page, ".node.chosen") == ["bicycle 1"] and page.inner_text("#play") == "Pause"
    click(page, "#play")


def test_untracked_boxes_are_called_that_and_have_names_and_scores(visit):
    page = visit("video=carry&frame=5")
    assert texts(page, ".tag") == ["person 0"]
    page.get_by_label("Untracked boxes").check()
    assert texts(page, ".tag:not(.covered)") == ["person 0", "car 0.98"]


def test_a_video_two_pixels_wide_has_a_page(show, tmp_path):
    arrays = {"frames/index": INDEX, "frames/time": INDEX / 25, "frames/size": np.array([2, 4000])}
    write_store(tmp_path / "store", {"thin": arrays}, [StageSpec("frames")])
    page = show(decode=partial(grey, shape=(4000, 2, 3)))
    assert place(page)[0] == "thin" and in_view(page, "#frame")


def test_speech_and_a_users_own_numbers_lie_on_the_timeline(visit):
    page = visit("video=a+walk&frame=35")
    assert texts(page, "[data-series]") == ["mine/level 0 to 499"]
    click(page, ".lane .said", 1)
    start, end, text = SAID[1]
    assert start <= place(page)[1] / 25 <= end and page.inner_text("#caption") == text


def test_hits_are_listed_by_rank_and_open_at_their_moments(show, tmp_path):
    index = np.array([12, 37, 62])
    arrays = {"embedding/index": index, "embedding/time": index / 25} | spoken()
    axes = dict.fromkeys(["embedding/index", "embedding/time"], ("sample",))
    stages = [StageSpec("frames"), StageSpec("embedding"), StageSpec("speech")]
    write_store(tmp_path / "store", dict.fromkeys("abc", arrays), stages, axes)
    store = vidgraph.open(tmp_path / "store")
    found = [Hit("c", 1, 2, 0.3, 37, 1.48), Hit("a", *SAID[1][:2], 0.2, text=SAID[1][2])]
    page = show(hits=Hits(found, "a <b>paper", store))
    assert listed(page) == ["c", "a"] and page.inner_text("#query q") == "a <b>paper"
    assert place(page) == ("c", 37)
    (left, _, right, _), (lane,) = boxes(page, ".lane .hit")[0], boxes(page, ".ruler")
    assert (left - lane[0]) / (right - lane[0]) == pytest.approx(0.5, abs=0.01)
    click(page, "#videos button", 1)
    assert place(page) == ("a", 60) and page.inner_text("#caption") == SAID[1][2]
    page = show(hits=Hits([], "nothing", store))
    assert not listed(page) and "found nothing" in page.inner_text("#elsewhere")


def test_firefox_opens_the_file_and_steps_through_frames(story, tmp_path):
    with firefox(tmp_path, f"{story[1]}#video=a+walk&frame=35", LAPTOP) as page:
        for number in 45, 55:
            page.press_right()
            assert place(page) == ("a walk", number)
        assert texts(page, "#graph .words") == ["ride 0.87"]
        assert page.evaluate("() => location.hash").endswith("frame=55")
        assert all(in_view(page, card) for card in ("#frame", "#graph", "#timeline"))
