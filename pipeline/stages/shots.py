"""The shots stage: where each shot starts, and how the camera has moved since."""

from __future__ import annotations

from ..stage import Arrays, Settings, Stage, Video


class ShotsSettings(Settings):
    """The scan adapts to the footage, so there is nothing to set."""


class ShotsStage(Stage[ShotsSettings]):
    Settings = ShotsSettings
    axes = {"of_frame": ("frame",), "camera": ("frame",)}
    decodes = True
    scans = True

    def expected_bytes(self, frames: int) -> int:
        return 20 * frames

    def finish(self, video: Video) -> Arrays:
        timeline, scan = video.timeline, video.scan
        rows = timeline.sampled - timeline.numbers[0]
        return {
            "start": timeline.numbers[scan.starts],
            "of_frame": scan.shot_of(rows).astype("int32"),
            "camera": scan.camera[rows],
        }
