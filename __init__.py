"""Frame features, objects, tracks, keyframes and scene graphs from video, in one Zarr store."""

from importlib import import_module
from typing import TYPE_CHECKING

from .store.display import Displayed as _Displayed

if TYPE_CHECKING:
    from .extractors.graphs.scene import scene_graph as scene_graph
    from .jobs.exports.export import export as export
    from .jobs.extract import extract as extract
    from .pipeline.read_frames import read_frames as read_frames
    from .pipeline.search import search as search
    from .pipeline.settings import Settings as Settings
    from .pipeline.stage import AudioStage as AudioStage
    from .pipeline.stage import DerivedStage as DerivedStage
    from .pipeline.stage import FrameStage as FrameStage
    from .pipeline.stage import WindowStage as WindowStage
    from .store.reader import open as open
    from .store.training.batches import collate as collate
    from .store.training.dataset import Dataset as Dataset

# Imported on first use, so that reading a store never loads Ray, a decoder or a model.
_PUBLIC = {
    "AudioStage": ".pipeline.stage",
    "Dataset": ".store.training.dataset",
    "DerivedStage": ".pipeline.stage",
    "FrameStage": ".pipeline.stage",
    "Settings": ".pipeline.settings",
    "WindowStage": ".pipeline.stage",
    "collate": ".store.training.batches",
    "export": ".jobs.exports.export",
    "extract": ".jobs.extract",
    "open": ".store.reader",
    "read_frames": ".pipeline.read_frames",
    "scene_graph": ".extractors.graphs.scene",
    "search": ".pipeline.search",
}

_Displayed._to_html = lambda shown: import_module(".jobs.view", __name__).to_html(shown)

if not TYPE_CHECKING:  # or a misspelt name would pass for one of ours
    __all__ = list(_PUBLIC)

    def __getattr__(name: str) -> object:
        if name not in _PUBLIC:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_PUBLIC[name], __name__), name)

    def __dir__() -> list[str]:
        return __all__
