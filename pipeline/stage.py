"""What a stage is, and what the worker hands it.

Importing and constructing a stage is cheap (no torch): that happens on the driver and in decoder
processes. Networks are imported and loaded in `setup`, on the worker.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from ..manifests.entry import Entry
from ..store.format.spec import Fingerprint

if TYPE_CHECKING:
    from torch import Tensor

    from ..extractors.runtime.device import Device
    from ..extractors.shots.scan import Scan

Arrays = dict[str, NDArray[Any]]
Precision = Literal["auto", "float32", "int8"]
Vocabulary = Mapping[str, list[str]]


class Settings(BaseModel):
    """One table of a recipe."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    alternatives: ClassVar[tuple[str, ...]] = ()  # overriding one of these keys drops the others


@dataclass(frozen=True)
class Timeline:
    """The n frames of a video, or of its segment. Numbers and times count from the file's start."""

    size: tuple[int, int]  # displayed width and height
    numbers: NDArray[np.int64]  # (n,) consecutive source frame numbers
    times: NDArray[np.float64]  # (n,) seconds
    sampled: NDArray[np.int64]  # (T,) the source numbers of `frames/index`; they may repeat
    decoder: str  # the back end that really ran

    def time_of(self, numbers: NDArray[np.int64]) -> NDArray[np.float64]:
        return self.times[numbers - self.numbers[0]]


@dataclass(eq=False)
class Video:
    """A video on its way through the stages."""

    entry: Entry
    # By full name ("objects/boxes"): what earlier stages yielded or the store already held.
    arrays: Arrays = field(default_factory=dict)
    # Whatever stages keep between `consume` and `finish`, under a key of their choice.
    notes: dict[Hashable, Any] = field(default_factory=dict)
    # What `Stage.record` was given since the last save, and by network what earlier runs saved.
    unsaved: list[tuple[str, int, Arrays]] = field(default_factory=list)
    restored: dict[Hashable, set[int]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # by stage, the cause
    files: Fingerprint = field(default_factory=Fingerprint)
    timeline: Timeline = field(init=False)  # set when a stage `decodes`
    scan: Scan = field(init=False)  # set when a stage `scans`; row i is `timeline.numbers[i]`


@dataclass(frozen=True)
class Batch:
    """Frames of one size, perhaps of several videos. A video's frames come once each, in order."""

    pixels: Tensor  # (B, H, W, 3) uint8 RGB at display size, on the device
    videos: list[Video]
    numbers: list[int]  # source frame numbers

    def take(self, rows: list[int]) -> Batch:
        if rows == list(range(len(self.numbers))):
            return self
        return Batch(
            self.pixels[rows], [self.videos[i] for i in rows], [self.numbers[i] for i in rows]
        )


M = TypeVar("M")
S = TypeVar("S", bound=Settings)


@dataclass
class Runtime:
    """What the stages of one worker share."""

    vocabulary: Vocabulary  # "labels" and "predicates", as the store has them
    device: Device = field(init=False)  # set only if a stage has a network, as it takes torch
    _loaded: dict[Hashable, Any] = field(default_factory=dict)

    def shared(self, key: Hashable, load: Callable[[], M]) -> M:
        """Load a network once, however many stages ask for it."""
        if key not in self._loaded:
            self._loaded[key] = load()
        return self._loaded[key]


class Stage(Generic[S]):
    """Turns a video's pixels, or the arrays of other stages, into arrays of its own."""

    Settings: ClassVar[type[Settings]]
    revision: ClassVar[int] = 1  # raised when the results change, so that old and new never mix
    axes: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # of each array; "*" stands for the others
    is_shared: ClassVar[bool] = False  # it has `tables` in place of arrays for each video
    decodes: ClassVar[bool] = False  # needs the source file; if not, it reruns from the store
    scans: ClassVar[bool] = False  # needs `video.scan`, a look at every frame
    repeatable: ClassVar[bool] = False  # may run again under another name, as `appearance_vgg`

    def __init__(self, name: str, settings: S, precision: Precision) -> None:
        self.name = name
        self.settings = settings
        self.precision = precision
        self.feature_dtype = np.float32 if precision == "float32" else np.float16

    @property
    def needs(self) -> tuple[str, ...]:
        """Full names of the arrays that `finish` reads. Every stage depends on `frames` anyway."""
        return ()

    @property
    def upstream(self) -> tuple[str, ...]:
        """The stages that this one is computed from."""
        return tuple(sorted({"frames", *(n.partition("/")[0] for n in self.needs)} - {self.name}))

    @property
    def has_network(self) -> bool:
        return type(self).consume is not Stage.consume

    def expected_bytes(self, frames: int) -> int:
        """Roughly what a video of so many sampled frames adds to the store. Loads no weights."""
        return 0

    def recorded_settings(self) -> dict[str, Any]:
        precision = {"precision": self.precision} if self.has_network else {}
        return self.settings.model_dump(mode="json") | precision

    def hints(self) -> dict[str, Any]:
        """What a reader must know to interpret the arrays."""
        return {}

    def files(self) -> dict[str, Path]:
        """Each weights file, by the setting that names it. Downloads what is absent.

        Every run calls this on the driver, so with cached weights it avoids torch and the network.
        """
        return {}

    def vocabulary(self) -> dict[str, list[str]]:
        """Names that this stage's integers index. Asked once, when the store takes the stage."""
        return {}

    def tables(self, vocabulary: Vocabulary) -> Arrays:
        """Arrays that belong to the store rather than to a video. Asked once, as above."""
        return {}

    def setup(self, runtime: Runtime) -> None:
        """Load networks. Runs once on each worker."""

    def wanted(self, video: Video) -> NDArray[np.int64]:
        """Source numbers of the frames to `consume`. Runs in the decoder process, without `setup`.

        It may read `video.timeline` and, if the stage `scans`, `video.scan`.
        """
        return np.empty(0, np.int64)

    def consume(self, batch: Batch) -> None:
        """`record` what `finish` needs of some wanted frames.

        If it raises, the same frames may come again in smaller batches. A stage that `scans` gets
        its frames on a second pass, but not those that a stage sharing its `network_key` has had.
        """

    def record(self, video: Video, number: int, found: Arrays) -> None:
        """`keep` a frame's results, and have them saved in case the video takes long."""
        self.keep(video, number, found)
        video.unsaved.append((self.name, number, found))

    def keep(self, video: Video, number: int, found: Arrays) -> None:
        """Put in `video.notes` what this run, or one that was killed, recorded."""
        raise NotImplementedError

    def has(self, video: Video, number: int) -> bool:
        """Whether an earlier run's results make it needless to `consume` this frame."""
        return number in video.restored.get(self.network_key, ())

    @property
    def network_key(self) -> Hashable:
        """Equal for stages whose `consume` does the same thing, so that a frame is run once."""
        return self.name

    def finish(self, video: Video) -> Arrays:
        """The stage's arrays by short name ("boxes"). Only the first axis may vary by video."""
        raise NotImplementedError
