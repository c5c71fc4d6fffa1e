"""Ranking, on vectors and words that are made up so that the right answer is known."""

import numpy as np
import pytest

import vidgraph
from support.stores import declare, flip, parts_of, put
from vidgraph.store.errors import DamageError
from vidgraph.store.format.spec import Source, StageSpec
from vidgraph.store.maintenance.compaction import compact
from vidgraph.store.maintenance.removal import remove
from vidgraph.store.search import index, ranking
from vidgraph.store.search.matching import Query
from vidgraph.store.search.ranking import Question, Searcher, moments
from vidgraph.store.writer import Writer

RNG = np.random.default_rng(0)


def unit(vectors):
    return np.float32(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


EVERYDAY, (GOAL, OTHER) = unit(RNG.normal(size=(30, 256))), unit(RNG.normal(size=(2, 256)))


def write(path, videos):
    """From `{id: (frames, the rows that show the goal, utterances)}`, at a frame a second."""
    if not path.exists():
        declare(path, [StageSpec("frames"), StageSpec("embedding"), StageSpec("speech")])
    writer = Writer(path)
    for id, (count, shown, said) in videos.items():
        features, starts = unit(RNG.normal(size=(count, 256))), 10.0 * np.arange(len(said))
        features[shown] = unit(features[shown] + 2 * GOAL)
        numbers = 25 * np.arange(count)
        arrays = {"frames/index": numbers[:1], "embedding/features": np.float16(features)}
        arrays |= {"embedding/index": numbers, "embedding/time": numbers / 25}
        arrays |= {"speech/text": np.array(said, "T"), "speech/start": starts}
        source = Source(id, frames=25 * count, duration=count)
        put(writer, id, arrays | {"speech/end": starts + 4}, source=source)
    writer.close()
    return vidgraph.open(path)


def ask(text="nothing", vector=GOAL):
    return Question(text, "embedding", Query(vector, EVERYDAY), "speech")


def hear(text):
    return Question(text, None, None, "speech")


def test_a_short_moment_of_a_long_video_is_found_among_many(tmp_path, monkeypatch):
    monkeypatch.setattr(ranking, "SHORTLIST", 5)
    monkeypatch.setattr(index, "BLOCK_BYTES", 20_000)
    others = {f"v{number}": (1 + number % 40, [], []) for number in range(200)}
    store = write(
        tmp_path / "s", others | {"long": (900, [611, 612, 613], []), "still": (1, [0], [])}
    )
    hits = Searcher().videos(store, ask(), 3)
    assert {hit[:3] for hit in hits[:2]} == {("long", 610.5, 613.5), ("still", 0, 1)}
    assert hits[1].score > hits[2].score + 5
    assert all(hit.start <= hit.time == hit.frame / 25 <= hit.end for hit in hits)
    assert {hit.id for hit in Searcher().videos(store, ask(), 9, ["v3", "v4", "no"])} == {
        "v3",
        "v4",
    }


def test_the_index_follows_a_store_that_changes(tmp_path):
    searcher, path = Searcher(), tmp_path / "s"

    def found(question):
        return [hit.id for hit in searcher.videos(vidgraph.open(path), question, 1)]

    write(path, {"a": (9, [2], ["red kite"]), "b": (9, [], [])})
    assert found(ask()) == found(hear("kite")) == ["a"]
    before = write(path, {"c": (9, [2, 3, 4, 5], ["a blue kite"])})
    assert found(ask()) == found(hear("blue kite")) == ["c"]
    remove(path, ["c"])
    assert found(ask()) == ["a"] and not found(hear("blue"))
    compact(path)
    assert found(ask()) == [searcher.videos(before, ask(), 1)[0].id] == ["a"]
    flip(next((parts_of(path, "embedding")[0] / "features").rglob("c*0")))
    with pytest.raises(DamageError, match="checksum"):
        Searcher().videos(vidgraph.open(path), ask(), 1)


@pytest.fixture(scope="module")
def talks(tmp_path_factory):
    said = {
        "exact": ["Good morning.", "Then fold the egg whites in.", "That is all."],
        "shuffled": ["Whites? Egg! Fold..."],
        "split": ["Hello", "now we fold", "the egg whites"],
        "partly": ["the egg is on the table"],
        "french": ["Un CAFÉ, s'il vous plaît"],
        "chinese": ["今天天气很好"],
        "plural": ["two puppies, boxes and cookies"],
    }
    videos = {id: (30, [], lines) for id, lines in said.items()}
    return write(tmp_path_factory.mktemp("talks") / "s", videos | {"shown": (30, [7, 8], [])})


def test_spoken_words_rank_by_how_much_is_said_and_in_what_order(talks):
    hits = Searcher().videos(talks, hear("fold the egg whites"), 9)
    assert [hit[:3] for hit in hits] == [("exact", 10, 14), ("split", 10, 24), ("shuffled", 0, 4)]
    assert hits[0].text == "Then fold the egg whites in."
    assert Searcher().videos(talks, ask("fold the egg whites", OTHER), 1)[0].id == "exact"
    assert Searcher().videos(talks, ask("the goal is in"), 1)[0].id == "shown"


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("cafe", ["french"]),
        ("天气", ["chinese"]),
        ("puppy box cookie", ["plural"]),
        ("tab", []),
        ("?", []),
    ],
)
def test_words_match_whole_in_any_case_number_and_script(talks, text, ids):
    assert [hit.id for hit in Searcher().videos(talks, hear(text), 9)] == ids


def test_one_videos_moments_are_relevant_and_spread_out(tmp_path):
    scenes = [*range(20, 60), *range(150, 160)]
    video = write(tmp_path / "s", {"a": (200, scenes, [*"123456789", "what a goal"])})["a"]
    times = np.sort([hit.time for hit in moments(video, ask(), 5)])
    assert np.isin(times, scenes).all() and times[-1] >= 150 and np.diff(times).min() > 3
    first = moments(video, ask("what a goal"), 5)[0]
    assert (first.start, first.time, first.text) == (90, 92, "what a goal")
    assert len({hit.frame for hit in moments(video, ask(), 999)}) == 200
