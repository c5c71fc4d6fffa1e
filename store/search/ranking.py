"""From a text to hits: a store's best videos, or one video's best moments."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..format.parts import VIDEOS, Ints
from ..format.snapshot import Snapshot, keys_of, positions
from ..reader import Record, Store
from .hits import Hit
from .matching import Floats, Query, match, relevance, run_round, spread_out
from .words import Saying, Weights, WordIndex, sayings, terms_of, weights_of

SHORTLIST = 64  # videos whose frames are read, for a few hits
SHORTLIST_FRAMES = 100_000  # but no more frames, once there are enough videos
# A text that is spoken word for word is worth so many deviations: more than any picture.
SPOKEN = 10


class Question(NamedTuple):
    text: str
    pictures: str | None  # the stage whose vectors are searched
    query: Query | None  # the text in their space
    speech: str | None  # the stage whose words are searched


class Frames:
    """A video's vectors, in the order of time and each frame once."""

    def __init__(self, record: Record, stage: str, query: Query) -> None:
        import torch

        self._record = record
        self._sampling = stage if f"{stage}/index" in record else "frames"
        self.numbers, self._rows = np.unique(record[f"{self._sampling}/index"], return_index=True)
        # NumPy converts half precision several times more slowly.
        self.vectors = torch.from_numpy(record[f"{stage}/features"][self._rows]).float().numpy()
        self.relevance = relevance(self.vectors @ query.vector)

    @cached_property
    def times(self) -> Floats:
        return self._record[f"{self._sampling}/time"][self._rows]

    @cached_property
    def _edges(self) -> list[float]:
        """A frame stands for the time that is nearer to it than to another."""
        source, times = self._record.source, self.times
        start = min(source.start or 0.0, times[0])
        end = max(min(start + source.duration, source.end or np.inf), times[-1])
        return np.r_[start, (times[1:] + times[:-1]) / 2, end].tolist()

    def hit(self, score: float, best: int, first: int, last: int) -> Hit:
        frame, time = int(self.numbers[best]), float(self.times[best])
        return Hit(self._record.id, self._edges[first], self._edges[last + 1], score, frame, time)


@dataclass
class Searcher:
    """Keeps the indexes of the store that it was last asked about."""

    pictures: Any = None  # a PictureIndex, which needs torch
    words: WordIndex = field(default_factory=WordIndex)
    _ids: dict[str, NDArray[Any]] = field(default_factory=dict)  # by the name of their part

    def videos(
        self, store: Store, question: Question, top: int, ids: Collection[str] | None = None
    ) -> list[Hit]:
        return store.consult(lambda snapshot: self._videos(store, snapshot, question, top, ids))

    def _videos(
        self,
        store: Store,
        snapshot: Snapshot,
        question: Question,
        top: int,
        ids: Collection[str] | None,
    ) -> list[Hit]:
        allowed = np.full(len(snapshot.keys) + 1, ids is None)
        allowed[positions(snapshot.keys, keys_of(list(ids or ())))] = True
        count, [terms] = max(SHORTLIST, 2 * top), terms_of([question.text])
        shown = np.full(len(snapshot.keys), -np.inf, np.float32)
        if question.pictures and question.query:
            shown = self._picture_index().rough_scores(snapshot, question.pictures, question.query)
        said: dict[int, Saying] = {}
        if question.speech and terms:
            heard, weights = self.words.rough_scores(snapshot, question.speech, terms)
            # Of many that say the same, take those that also show it.
            heard = np.where(allowed[:-1] & (heard > 0), heard + shown.clip(0) / 10, -np.inf)
            videos, name = _best(heard, count).tolist(), f"{question.speech}/text"
            texts = [self._record(store, snapshot, video)[name].tolist() for video in videos]
            spoken = iter(terms_of([text for own in texts for text in own]))
            for video, own in zip(videos, texts, strict=True):
                if found := sayings(list(islice(spoken, len(own))), terms, weights):
                    said[video] = found[0]
        seen: dict[int, float] = {}
        if question.pictures:
            best_said = sorted(said, key=lambda video: -said[video].score)[: 2 * top]
            also = [video for video in best_said if shown[video] > -np.inf]
            likely = _best(np.where(allowed[:-1], shown, -np.inf), count).tolist()
            seen = self._matches(store, snapshot, question, likely, also, top)
        unseen = min(seen.values(), default=0.0)
        scores = {
            video: seen.get(video, unseen) + (SPOKEN * said[video].score if video in said else 0)
            for video in seen | said
        }
        return [
            _hit(self._record(store, snapshot, video), question, scores[video], said.get(video))
            for video in sorted(scores, key=lambda video: (-scores[video], video))[:top]
        ]

    def _picture_index(self) -> Any:
        from .pictures import PictureIndex

        self.pictures = self.pictures or PictureIndex()
        return self.pictures

    def _matches(
        self,
        store: Store,
        snapshot: Snapshot,
        question: Question,
        likely: list[int],
        also: list[int],
        top: int,
    ) -> dict[int, float]:
        """By video, its match in deviations of everyday texts' matches."""
        assert question.pictures and question.query
        found, read = dict[int, tuple[float, float]](), 0
        for video in dict.fromkeys([*also[:top], *likely, *also]):
            if read > SHORTLIST_FRAMES and len(found) >= 2 * top:
                break
            frames = Frames(self._record(store, snapshot, video), question.pictures, question.query)
            found[video] = match(frames.vectors, int(frames.relevance.argmax()), question.query)
            read += len(frames.vectors)
        unit = float(np.median([deviation for _, deviation in found.values()] or 1)) or 1
        return {video: value / unit for video, (value, _) in found.items()}

    def _record(self, store: Store, snapshot: Snapshot, video: int) -> Record:
        chosen = snapshot.chosen(VIDEOS)
        if (part := chosen.parts[chosen.part[video]]).name not in self._ids:
            present = {each.name for each in chosen.parts}
            self._ids = {name: ids for name, ids in self._ids.items() if name in present}
            self._ids[part.name] = np.array(part.ids(), "T")
        return Record(store, snapshot, self._ids[part.name][chosen.row[video]], video)


def _best(scores: Floats, count: int) -> Ints:
    """The places of the best scores, in order. -inf is never among them."""
    places = np.argpartition(-scores, count)[:count] if count < len(scores) else scores.argsort()
    places = places[scores[places] > -np.inf]
    return places[np.argsort(-scores[places], kind="stable")]


def _frames(record: Record, question: Question) -> Frames | None:
    stage, query = question.pictures, question.query
    return Frames(record, stage, query) if stage and query and record.digest(stage) else None


def _hit(record: Record, question: Question, score: float, saying: Saying | None) -> Hit:
    if saying:
        return _spoken_hit(record, str(question.speech), saying)._replace(score=score)
    frames = _frames(record, question)
    assert frames
    best = int(frames.relevance.argmax())
    return frames.hit(score, best, *run_round(best, frames.relevance >= 0.6))


def _spoken_hit(record: Record, stage: str, saying: Saying) -> Hit:
    texts, starts, ends = (
        record[f"{stage}/{name}"][saying.first : saying.last + 1].tolist()
        for name in ("text", "start", "end")
    )
    return Hit(record.id, starts[0], ends[-1], saying.score, text=" ".join(texts))


def moments(record: Record, question: Question, top: int) -> list[Hit]:
    """Frames that are relevant and spread out. Words that match make their frames more so."""
    heard: list[Hit] = []
    if question.speech and record.digest(question.speech):
        terms, *spoken = terms_of([question.text, *record[f"{question.speech}/text"].tolist()])
        counts = Counter(term for said in spoken for term in set(said))
        weights: Weights = weights_of({term: counts[term] for term in terms}, len(spoken))
        heard = [_spoken_hit(record, question.speech, s) for s in sayings(spoken, terms, weights)]
    if not (frames := _frames(record, question)):
        return heard[:top]
    worth, during = frames.relevance.copy(), dict[int, Hit]()
    for hit in heard:
        row = int(np.abs(frames.times - (hit.start + hit.end) / 2).argmin())
        if during.setdefault(row, hit) is hit:
            worth[row] += 3 * hit.score
    hits = []
    for row, score in spread_out(worth, frames.times, frames.vectors, top):
        hit = frames.hit(score, row, row, row)
        if words := during.get(row):
            hit = hit._replace(start=words.start, end=words.end, text=words.text)
        hits.append(hit)
    return hits
