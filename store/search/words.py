"""Finding a text's words in what is spoken."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..format.parts import Ints, Part
from ..format.snapshot import Snapshot
from .index import Index, blocks_of

# A small store cannot tell by counting that these say little.
_COMMON = (
    "a about an and are as at be by do for from he her his i in into is it of on or s she t that "
    "the their there they this to was we what when where which who with you"
)
COMMON, COMMON_WEIGHT = frozenset(_COMMON.split()), 0.1
LEAST_SHARE = 0.5  # of the text's weight must be spoken
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])"

Weights = dict[str, float]  # of each term of a text; they add up to 1


def _words(texts: Sequence[str]) -> pa.ListArray:
    """Without case, accents and punctuation. Where a script has no spaces, each sign is a word."""
    plain = pc.utf8_lower(pc.utf8_normalize(pa.array(texts, pa.large_string()), "NFKD"))
    for pattern, by in (r"[\x{300}-\x{36f}]", ""), (r"[^\pL\pM\pN ]+", " "), (_UNSPACED, r" \1 "):
        plain = pc.replace_substring_regex(plain, pattern, by)
    return pc.utf8_split_whitespace(plain)


def _term(word: str) -> str:
    """An English plural counts as its singular."""
    if word in COMMON or len(word) < 4:
        return word
    if word.endswith(("ies", "ie")):
        return word.removesuffix("s")[:-2] + "y"
    stem = word.removesuffix("s") if not word.endswith("ss") else word
    return stem[:-1] if stem.endswith(("che", "she", "sse", "xe", "oe")) else stem


def terms_of(texts: Sequence[str]) -> list[list[str]]:
    return [[_term(word) for word in words if word] for words in _words(texts).to_pylist()]


class Postings(NamedTuple):
    terms: NDArray[np.int32]  # sorted
    starts: Ints  # of each term in `utterances`, and the end of the last
    utterances: NDArray[np.int32]
    rows: NDArray[np.int32]  # the part's row for each utterance

    def having(self, term: int) -> NDArray[np.int32]:
        first, stop = self.terms.searchsorted(np.array([term, term + 1], np.int32))
        return self.utterances[self.starts[first] : self.starts[stop]]


class WordIndex(Index[Postings]):
    def __init__(self) -> None:
        super().__init__()
        self._numbers: dict[str, int] = {}

    def summarise(self, part: Part) -> Postings:
        pairs, count, numbers = [np.empty(0, np.int64)], 0, self._numbers
        for texts, _ in blocks_of(part, "text"):
            words = _words(texts.tolist())
            coded = pc.dictionary_encode(pc.list_flatten(words))
            terms = [numbers.setdefault(_term(w), len(numbers)) for w in coded.dictionary.tolist()]
            utterances = pc.list_parent_indices(words).to_numpy() + count
            pairs.append(np.array(terms, np.int64)[coded.indices.to_numpy()] << 32 | utterances)
            count += len(texts)
        ordered = np.sort(np.concatenate(pairs))
        ordered = ordered[np.diff(ordered, prepend=-1) > 0]
        firsts = np.flatnonzero(np.diff(ordered >> 32, prepend=-1))
        starts, stops = part.extents("text")[:2]
        return Postings(
            (ordered[firsts] >> 32).astype(np.int32),
            np.append(firsts, len(ordered)),
            ordered.astype(np.int32),
            np.repeat(np.arange(part.rows, dtype=np.int32), stops - starts),
        )

    def rough_scores(
        self, snapshot: Snapshot, stage: str, terms: list[str]
    ) -> tuple[NDArray[np.float32], Weights]:
        """For each video, the most that two utterances in a row have of the terms' weight."""
        parts = self.parts(snapshot, stage)
        numbers = {term: self._numbers.get(term, -1) for term in terms}
        total = sum(len(postings.rows) for postings, _ in parts)
        counts = {t: sum(len(p.having(n)) for p, _ in parts) for t, n in numbers.items()}
        weights = weights_of(counts, total)
        best = np.zeros(len(snapshot.keys) + 1, np.float32)
        for postings, videos in parts:
            shares = np.zeros(len(postings.rows), np.float32)
            for term, number in numbers.items():
                having = postings.having(number)
                before = (having - 1).clip(0)
                before = before[postings.rows[before] == postings.rows[having]]
                shares[np.r_[having, before]] += weights[term]  # once, where both have it
            enough = np.flatnonzero(shares >= LEAST_SHARE)
            np.maximum.at(best, videos[postings.rows[enough]], shares[enough])
        return best[:-1], weights


def weights_of(counts: dict[str, int], total: int) -> Weights:
    """By inverse document frequency, from how many of the `total` utterances have each term."""
    rarity = {
        term: (1 + np.log((total + 1) / (count + 1))) * (COMMON_WEIGHT if term in COMMON else 1)
        for term, count in counts.items()
    }
    return {term: float(each / sum(rarity.values())) for term, each in rarity.items()}


class Saying(NamedTuple):
    score: float  # 1 if three words or more are spoken just as the text has them
    first: int  # utterances, both included
    last: int


def sayings(spoken: list[list[str]], terms: list[str], weights: Weights) -> list[Saying]:
    """Where one video's utterances have enough of the terms, best first and none in two."""
    pairs, found = set(pairwise(terms)), []
    telling = min(1.0, 0.25 + 0.25 * max(1, len(weights.keys() - COMMON)))
    for first in (row for row, said in enumerate(spoken) if not weights.keys().isdisjoint(said)):
        for last in range(first, min(first + 2, len(spoken))):
            said = [term for each in spoken[first : last + 1] for term in each]
            if (share := sum(weights[term] for term in weights.keys() & said)) >= LEAST_SHARE:
                in_order = len(pairs.intersection(pairwise(said))) / len(pairs) if pairs else 1
                score = telling * share**2 * (0.75 + 0.25 * in_order) * 0.95 ** (last - first)
                found.append(Saying(score, first, last))
    kept, taken = [], set[int]()
    for saying in sorted(found, key=lambda saying: -saying.score):
        if taken.isdisjoint(saying[1:]):
            kept.append(saying)
            taken.update(saying[1:])
    return kept
