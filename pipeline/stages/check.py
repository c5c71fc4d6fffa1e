"""A second network's opinion of the detector's boxes, from one crop of each thing."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from ...extractors.checking.confidence import UNCHECKED, Verdicts, weights_of
from ...extractors.checking.files import saved_checker
from ...extractors.tracking.sightings import Sightings
from ...store.format.spec import FRAME, SLOT
from ..settings import Settings
from ..stage import Results, ReviewStage, Run
from .objects import comparable_scores

if TYPE_CHECKING:
    from torch import Tensor


class CheckSettings(Settings):
    model: str = "google/vit-base-patch16-224"  # an ImageNet ViT, or a model of images and text
    crops: float = Field(0.6, gt=0, le=1000)  # at most so many for each sampled frame


class CheckStage(ReviewStage):
    Settings = CheckSettings
    settings: CheckSettings
    axes = {"*": (FRAME, SLOT)}
    needs = tuple(f"objects/{n}" for n in ("boxes", "scores", "labels", "valid", "descriptors"))

    def expected_bytes(self, frames: int) -> int:
        return frames * 240

    def files(self) -> dict[str, Path]:
        return saved_checker(self.settings.model).files()

    def setup(self) -> None:
        import torch

        from ...extractors.checking.checkers import load_checker

        device = self.runtime.device(self.precision)
        self._checker = load_checker(self.settings.model, self.labels, device)
        judges = self._checker.judges if self._checker else np.zeros(len(self.labels), bool)
        self._judges = torch.from_numpy(judges).to(self.device)
        self._delays = np.where(judges, [weights_of(name).delay for name in self.labels], np.inf)

    def prepare(self, pixels: Tensor) -> Tensor:
        from ...extractors.checking.crops import shrunk

        return shrunk(pixels) if self._checker else pixels[:, :0, :0].clone()

    def compute(self, run: Run) -> Results:
        import torch

        from ...extractors.checking.choosing import choose
        from ...extractors.checking.crops import cut

        seen, checker = self._sightings(run), self._checker
        best, things = choose(seen, self._delays, math.ceil(self.settings.crops * len(run.frames)))
        # The last row is for boxes without a crop. Nothing here waits for the device.
        opinions = torch.full((len(best) + 1, len(self.labels)), UNCHECKED, device=self.device)
        if checker and len(best):
            frames, boxes = [run.frames[t] for t in best[:, 0]], seen.boxes[*best.T]
            found = checker(cut(frames, boxes, run.size, checker.side))
            opinions[:-1] = found.where(self._judges, UNCHECKED)
        places = np.stack([things % len(opinions), seen.labels])
        rows, labels = torch.from_numpy(places).to(self.device, non_blocking=True)
        scores, favourites = opinions.max(1)
        return Verdicts(opinions[rows, labels], favourites[rows].int(), scores[rows])._asdict()

    def _sightings(self, run: Run) -> Sightings:
        """Cuts and camera movement are not known until every frame is decoded, so it has none."""
        boxes, scores, labels, valid, looks = (run.rows[name] for name in self.needs)
        scores, count = comparable_scores(self, scores, labels), len(boxes)
        steps, camera = np.arange(count), np.tile(np.array([1, 0, 0], np.float32), (count, 1))
        return Sightings(boxes, scores, labels, valid, looks, steps, run.times, 0 * steps, camera)
