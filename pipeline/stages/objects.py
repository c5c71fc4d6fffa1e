"""Boxes in each sampled frame, with their scores, labels, features and masks."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from ...extractors.errors import ModelError
from ...extractors.objects.detectors.choice import Choice
from ...extractors.objects.detectors.families import family_of
from ...extractors.objects.labels import labels_file, names_in, renamed
from ...extractors.objects.scores import rescaled
from ...extractors.objects.selection import OVERLAP, Selection
from ...extractors.runtime.timm_files import timm_file
from ...extractors.tracking.appearance import BANDS, WIDTH
from ...manifests.boxes import check_boxes, read_boxes
from ...store.format.spec import FRAME, SLOT
from ..errors import VideoError
from ..settings import Settings
from ..stage import FrameStage, Results, Stage, Video
from ..video.timeline import Numbers
from .features import feature_bytes, stored

if TYPE_CHECKING:
    from torch import Tensor

GIVEN_LABEL = "object"
NO_BOXES = np.empty((0, 5), np.float32)


def comparable_scores(stage: Stage, scores: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    """`objects/scores` on the scale that later stages expect. Those of given boxes stay."""
    (scale,) = stage.runtime.vocabulary.get("scale", ["softmax"])
    return np.where(labels == len(stage.labels) - 1, scores, rescaled(scores, scale))


class ObjectsSettings(Settings):
    model: str = "facebook/detr-resnet-50"
    weights: str | None = None  # a checkpoint file, in place of the official weights
    config: str | None = None  # an R-CNN's config file
    labels: list[str] | str | None = None  # class names, or a file with one a line
    size: int | None = Field(None, ge=32, le=4096)  # the input's short side; unset: the model's own
    count: int = Field(20, ge=1, le=1000)  # slots a frame
    threshold: float | None = Field(None, ge=0, le=1)  # boxes that score less are dropped...
    min_count: int = Field(0, ge=0)  # ...unless fewer than this would be left
    overlap: float = Field(OVERLAP, gt=0, le=1)  # the IoU above which a box repeats a better one
    masks: bool | None = None  # unset: if the model has them
    features: str | None = None  # a timm network, in place of the detector's own features
    features_weights: str | None = None
    features_size: int = Field(600, ge=32, le=4096)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min_count > self.count:
            raise ValueError(f"min_count ({self.min_count}) is above count ({self.count})")
        if self.features_weights is not None and self.features is None:
            raise ValueError("features_weights needs features, the name of its timm model")
        return self


class ObjectsStage(FrameStage):
    Settings = ObjectsSettings
    axes = {"*": (FRAME, SLOT)}
    settings: ObjectsSettings

    @property
    def choice(self) -> Choice:
        settings = self.settings
        queries = tuple(names_in(settings.labels or []))
        return Choice(settings.model, settings.weights, settings.config, settings.size, queries)

    @property
    def selection(self) -> Selection:
        settings = self.settings
        return Selection(settings.count, settings.threshold, settings.min_count, settings.overlap)

    def expected_bytes(self, frames: int) -> int:
        settings = self.settings
        width = 4096 if "vgg" in (settings.features or "") else 2048
        masked = "mask" in f"{settings.model}{settings.config}" and settings.masks is not False
        slot = feature_bytes(width, self.precision) + 2 * BANDS * WIDTH + 28 * 28 * masked
        return frames * settings.count * (slot + 25)  # with the box, score, label and flag

    def files(self) -> dict[str, Path]:
        settings, faults = self.settings, []
        files: dict[str, Path] = {}
        try:
            files |= family_of(settings.model).files(self.choice)
        except ModelError as error:
            faults.append(str(error))
        try:
            if settings.features is not None:
                files["features_weights"] = timm_file(settings.features, settings.features_weights)
        except ModelError as error:
            faults.append(str(error).replace("`weights`", "`features_weights`"))
        if faults:
            raise ModelError("\n".join(faults))
        if isinstance(settings.labels, str):
            files["labels"] = labels_file(settings.labels)
        return files

    def hints(self) -> dict[str, Any]:
        # The two libraries paste masks half a pixel apart.
        return {"masks": {"whole_pixels": False}} if self.settings.model == "detectron2" else {}

    def vocabulary(self) -> dict[str, list[str]]:
        family = family_of(self.settings.model)
        labels, scale = family.labels(self.choice), family.scale(self.choice)
        if self.settings.labels is not None:
            labels = renamed(labels, self.settings.labels)
        return {"labels": [*labels, GIVEN_LABEL]} | (
            {} if scale == "softmax" else {"scale": [scale]}
        )

    def setup(self) -> None:
        from ...extractors.objects.finder import ObjectFinder, checked_detector
        from ...extractors.objects.regions import checked_regions

        settings, device = self.settings, self.runtime.device(self.precision)
        load = partial(family_of(settings.model).load, self.choice)
        detector = checked_detector(settings.model, load, device)
        if settings.masks and not getattr(detector, "has_masks", False):
            raise ModelError(f"objects.masks is set, but this {settings.model} has no mask head")
        masks = settings.masks is not False
        self.finder = ObjectFinder(detector, self.selection, device, masks=masks)
        if settings.features is not None:
            self.finder.regions = checked_regions(
                settings.features, settings.features_weights, settings.features_size, device
            )

    def select(self, video: Video) -> Numbers:
        self._given(video)  # a bad file fails the stage before any frame is decoded
        return super().select(video)

    def compute_for(self, pixels: Tensor, frames: list[tuple[Video, int]]) -> Results:
        found = self.finder(pixels, [self._given(video).get(number) for video, number in frames])
        found["labels"] = found["labels"].masked_fill(found["labels"] < 0, len(self.labels) - 1)
        return found | {"features": stored(found["features"], self.precision)}

    def _given(self, video: Video) -> dict[int, NDArray[Any]]:
        """The manifest's boxes for each sampled frame; nothing if they are to be detected."""
        path, key = video.entry.boxes, (self.name, "given")
        if path is None:
            return {}
        if key not in video.notes:
            listed, given, frames = read_boxes(path), {}, video.timeline
            check_boxes(path, listed, frames.size, frames.numbers, frames.total)
            for number in video.sample(self.sampling).tolist():
                try:
                    given[number] = self.selection.of_given(listed.get(number, NO_BOXES))
                except ValueError as error:
                    most = max(map(len, listed.values()))
                    raise VideoError(
                        f"{path}, frame {number + 1}: {error}. Set objects.count to {most}"
                    ) from None
            video.notes[key] = given
        return video.notes[key]
