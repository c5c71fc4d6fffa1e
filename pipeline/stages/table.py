"""Every kind of stage, in the order in which they run: a stage follows those it needs."""

from typing import Any

from ..stage import Stage
from .appearance import AppearanceStage
from .frames import FramesStage
from .graph import GraphStage
from .keyframes import KeyframesStage
from .motion import MotionStage
from .objects import ObjectsStage
from .shots import ShotsStage
from .tracks import TracksStage
from .vectors import VectorsStage

STAGES: dict[str, type[Stage[Any]]] = {
    "frames": FramesStage,
    "shots": ShotsStage,
    "appearance": AppearanceStage,
    "motion": MotionStage,
    "objects": ObjectsStage,
    "tracks": TracksStage,
    "keyframes": KeyframesStage,
    "graph": GraphStage,
    "vectors": VectorsStage,
}
