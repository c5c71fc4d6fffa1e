"""Frame features, objects, tracks, keyframes and scene graphs from video, in one Zarr store."""

from importlib import import_module
from typing import Any

# Imported on first use, so that reading a store never loads Ray, a decoder or a model.
_PUBLIC = {
    "Dataset": ".store.training.dataset",
    "collate": ".store.training.dataset",
    "extract": ".jobs.extract",
    "open": ".store.reader",
    "read_frames": ".pipeline.video.sources",
    "scene_graph": ".extractors.graphs.scene",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
