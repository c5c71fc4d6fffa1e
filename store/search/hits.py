"""What a search gives."""

from collections.abc import Iterable
from typing import NamedTuple

from ..display import Displayed
from ..reader import Store


class Hit(NamedTuple):
    """A moment of a video. Times are seconds on the video's clock."""

    id: str
    start: float
    end: float
    score: float  # higher is better; it compares hits of one search, and is no probability
    frame: int | None = None  # the number of the best frame, for `read_frames`
    time: float | None = None  # of that frame
    text: str | None = None  # the words that were spoken, if they matched


class Hits(Displayed, list[Hit]):
    """Best first."""

    def __init__(self, hits: Iterable[Hit], query: str, store: Store) -> None:
        super().__init__(hits)
        self.query, self.store = query, store
