"""What a stage is: settings, and one method. docs/stages.md teaches it.

Gathering, batching, saving progress and retrying are the worker's. A stage is constructed where
the run is planned, so that must be cheap: networks are imported and loaded in `setup`.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from numpy.typing import NDArray

from ..manifests.entry import Entry
from ..store.format.spec import FRAME, FRAMES, SAMPLE
from .runtime import Runtime, Vocabulary
from .settings import Settings as BaseSettings
from .video.sampling import Sampling
from .video.timeline import Numbers, Timeline

if TYPE_CHECKING:
    import torch

    from ..extractors.shots.scan import Scan

Arrays = dict[str, NDArray[Any]]
Results = Mapping[str, Any]  # by short name: arrays, tensors or lists, of numbers or text
Precision = Literal["auto", "float32", "int8"]


@dataclass(eq=False)
class Video:
    """A video as the decoder found it."""

    entry: Entry
    timeline: Timeline = field(init=False)
    scan: Scan = field(init=False)  # set if a stage `scans`; row i is `timeline.numbers[i]`
    notes: dict[Hashable, Any] = field(default_factory=dict)  # a stage's own, between its hooks

    def sample(self, sampling: Sampling) -> Numbers:
        """(T,) source numbers. They may repeat, and under `pattern` they may also step back."""
        if sampling not in self.notes:
            timeline = self.timeline
            positions = sampling.positions(timeline.times, timeline.is_still)
            self.notes[sampling] = timeline.numbers[positions]
        return self.notes[sampling]


class Run(NamedTuple):
    """L consecutive sampled frames of one video."""

    frames: list[torch.Tensor]  # as `prepare` left them
    size: tuple[int, int]  # their width and height before that
    times: NDArray[Any]  # (L,) seconds
    rows: Arrays  # (L, ...) of each array that the stage needs


class Stage:
    """Subclass `FrameStage`, `WindowStage`, `AudioStage` or `DerivedStage`."""

    revision: ClassVar[int] = 1  # raise it when the results change, so that old and new never mix
    Settings: ClassVar[type[BaseSettings]] = BaseSettings
    # The names of each array's first axes, as ("frame", "slot"). "*" stands for any other array.
    axes: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    # The rest of the class attributes are for the built-in stages.
    decodes: ClassVar[bool] = True  # needs the source file; if not, it reruns from the store
    scans: ClassVar[bool] = False  # needs `video.scan`, a look at every frame
    repeatable: ClassVar[bool] = False  # may run again under another name, as `appearance_vgg`
    is_shared: ClassVar[bool] = False  # has `tables` in place of arrays for each video

    settings: Any
    runtime: Runtime  # there from `setup` on

    def __init__(
        self,
        name: str = "stage",
        settings: BaseSettings | None = None,
        precision: Precision = "auto",
        sampling: Sampling = Sampling(),  # noqa: B008 (immutable)
        has_own_sampling: bool = False,
    ) -> None:
        self.name, self.precision = name, precision
        self.settings = self.Settings() if settings is None else settings
        self.sampling, self.has_own_sampling = sampling, has_own_sampling

    def setup(self) -> None:
        """Load networks. Runs once on each worker."""

    def files(self) -> dict[str, Path]:
        """The files that decide the results, by the setting that names each. They are hashed.

        Every run asks, so download only what is absent.
        """
        return {}

    @property
    def device(self) -> torch.device:
        """Where this worker computes, and where pixels and sound arrive."""
        return self.runtime.device(self.precision).torch

    @property
    def labels(self) -> list[str]:
        """The names that `objects/labels` and `tracks/labels` index."""
        return self.runtime.vocabulary["labels"]

    @property
    def upstream(self) -> tuple[str, ...]:
        """The stages that this one is computed from, sorted."""
        return () if self.has_own_sampling or self.name == FRAMES else (FRAMES,)

    def axes_of(self, name: str) -> tuple[str, ...]:
        return tuple(self.axes.get(name, self.axes.get("*", ())))

    def vocabulary(self) -> dict[str, list[str]]:
        """Names that this stage's integers index. Asked once, when the store takes the stage."""
        return {}

    def hints(self) -> dict[str, Any]:
        """What a reader must know to interpret the arrays."""
        return {}

    def tables(self, vocabulary: Vocabulary) -> Arrays:
        """Arrays that belong to the store rather than to a video."""
        return {}

    def expected_bytes(self, frames: int) -> int:
        """Roughly what a video of so many sampled frames adds to the store. Loads no weights."""
        return 0

    def finish(self, video: Video, gathered: Arrays) -> Results:
        """The stage's arrays, from all that `compute` gave for the video."""
        return gathered


class PixelStage(Stage):
    """A stage that gives a row for each of some frames."""

    def select(self, video: Video) -> Numbers:
        """The frames that get a row. A stage that `scans` is asked after the scan."""
        return video.sample(self.sampling)

    @property
    def network(self) -> Hashable:
        """Equal for stages whose `compute` is the same, so that a frame goes through it once."""
        return self.name

    def axes_of(self, name: str) -> tuple[str, ...]:
        if not self.has_own_sampling:
            return FRAME, *super().axes_of(name)[1:]
        return (SAMPLE,) if name in ("index", "time") else (SAMPLE, *super().axes_of(name)[1:])

    def finish(self, video: Video, gathered: Arrays) -> Results:
        if not self.has_own_sampling:
            return gathered
        if taken := gathered.keys() & {"index", "time"}:
            raise ValueError(f"the name {min(taken)!r} is taken, as the stage has its own frames")
        numbers = self.select(video)
        return gathered | {"index": numbers, "time": video.timeline.time_of(numbers)}


class FrameStage(PixelStage):
    """Gives a row for each sampled frame."""

    def compute(self, pixels: torch.Tensor) -> Results:
        """From (B, H, W, 3) uint8 RGB on `self.device`, arrays of B rows.

        The frames may be of several videos. After an error they may come again in smaller batches.
        """
        raise NotImplementedError

    def compute_for(self, pixels: torch.Tensor, frames: list[tuple[Video, int]]) -> Results:
        """The same, for a stage that must know each frame's video and number."""
        return self.compute(pixels)


class WindowStage(PixelStage):
    """Gives a row for the short run of frames around each sampled frame."""

    @property
    def window(self) -> int:
        """Frames in a window. Set it in the class, or make it a setting."""
        return int(getattr(self.settings, "window", 16))

    @property
    def fps(self) -> float:
        """Their rate, likewise."""
        return float(getattr(self.settings, "fps", 15))

    def prepare(self, pixels: torch.Tensor) -> torch.Tensor:
        """Shrink (B, H, W, 3) frames before they wait for their windows. Each comes once."""
        return pixels

    def compute(self, windows: torch.Tensor) -> Results:
        """From (B, L, H, W, 3) uint8 RGB on `self.device`, or prepared frames, arrays of B rows."""
        raise NotImplementedError


class ReviewStage(PixelStage):
    """Gives a row for each sampled frame, from a run of frames and what other stages found there.

    It is for the built-in stages. What it needs may be computed in the same pass, or be stored.
    """

    run_length: ClassVar[int] = 32  # distinct frames; a video's last run may be shorter
    needs: tuple[str, ...] = ()  # full names of arrays that other stages' `compute` gives

    @property
    def upstream(self) -> tuple[str, ...]:
        return tuple(sorted({FRAMES, *(name.partition("/")[0] for name in self.needs)}))

    def prepare(self, pixels: torch.Tensor) -> torch.Tensor:
        """Shrink (B, H, W, 3) frames before they wait for the rest of their run."""
        return pixels

    def compute(self, run: Run) -> Results:
        """Arrays with a row for each frame of the run."""
        raise NotImplementedError


class AudioStage(Stage):
    """Gives any number of rows for a video's sound."""

    rate: ClassVar[int] = 16_000  # samples a second
    # If set, the sound comes in pieces of at most so many seconds, cut where it is quietest.
    seconds: ClassVar[float | None] = None
    # Arrays of seconds from the start of the sound given. They are stored on the video's clock.
    times: ClassVar[tuple[str, ...]] = ()

    @property
    def upstream(self) -> tuple[str, ...]:
        return ()

    def compute(self, sound: torch.Tensor) -> Results:
        """From (samples,) float32 mono on `self.device`; empty if the video has no sound."""
        raise NotImplementedError


class DerivedStage(Stage):
    """Gives arrays that are computed from other stages' arrays, with no need of the video file."""

    decodes = False
    needs: tuple[str, ...] = ()  # full names, such as "objects/boxes"
    wants: tuple[str, ...] = ()  # of a built-in stage: further arrays, if they are there

    @property
    def upstream(self) -> tuple[str, ...]:
        return tuple(sorted({name.partition("/")[0] for name in self.needs} or {FRAMES}))

    def compute(self, video: Mapping[str, NDArray[Any]]) -> Results:
        """From the arrays of the stages that it needs, and of those that they need, by name."""
        raise NotImplementedError
