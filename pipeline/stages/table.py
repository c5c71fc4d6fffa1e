"""The built-in kinds of stage."""

from ..stage import Stage
from .appearance import AppearanceStage
from .check import CheckStage
from .embedding import EmbeddingStage
from .frames import FramesStage
from .graph import GraphStage
from .keyframes import KeyframesStage
from .motion import MotionStage
from .objects import ObjectsStage
from .shots import ShotsStage
from .speech import SpeechStage
from .tracks import TracksStage
from .vectors import VectorsStage

STAGES: dict[str, type[Stage]] = {
    "frames": FramesStage,
    "shots": ShotsStage,
    "appearance": AppearanceStage,
    "motion": MotionStage,
    "embedding": EmbeddingStage,
    "speech": SpeechStage,
    "objects": ObjectsStage,
    "check": CheckStage,
    "tracks": TracksStage,
    "keyframes": KeyframesStage,
    "graph": GraphStage,
    "vectors": VectorsStage,
}
