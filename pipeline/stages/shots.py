"""The shots stage: where each shot starts, and how the camera has moved since."""

from ...store.format.spec import FRAME
from ..stage import Arrays, Stage, Video


class ShotsStage(Stage):
    """The scan adapts to the footage, so there is nothing to set."""

    revision = 2
    axes = {"of_frame": (FRAME,), "camera": (FRAME,)}
    scans = True

    def expected_bytes(self, frames: int) -> int:
        return 20 * frames

    def finish(self, video: Video, gathered: Arrays) -> Arrays:
        timeline, scan = video.timeline, video.scan
        rows = video.sample(self.sampling) - timeline.numbers[0]
        return {
            "start": timeline.numbers[scan.starts],
            "of_frame": scan.shot_of(rows).astype("int32"),
            "camera": scan.camera[rows],
        }
