"""Builds detectron2's own models and loads checkpoints into them. Neither file can run code."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.config import get_cfg
from detectron2.data import MetadataCatalog
from detectron2.modeling import build_model
from detectron2.utils.file_io import PathManager
from torch import Tensor

from ....errors import ModelError
from ....runtime.weights import load_exactly, read_checkpoint
from ..choice import Choice
from ..files import detectron2_files

SUPPORTED = {
    "META_ARCHITECTURE": ("GeneralizedRCNN",),
    "PROPOSAL_GENERATOR.NAME": ("RPN",),
    "ROI_HEADS.NAME": ("Res5ROIHeads", "StandardROIHeads", "CascadeROIHeads"),
    "ROI_BOX_HEAD.POOLER_TYPE": ("ROIAlignV2", "ROIAlign"),
    "ROI_MASK_HEAD.POOLER_TYPE": ("ROIAlignV2", "ROIAlign"),
}
# Older releases saved these constants of the config; attributes come from a head of their own.
UNUSED = ("pixel_mean", "pixel_std", "anchor_generator.cell_anchors", ".attribute_predictor.")
ARRAY_BUILDERS = {
    ("collections", "OrderedDict"),
    ("_codecs", "encode"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


def read_config(path: Path) -> Any:
    PathManager.set_logging(False)  # iopath's usage logging, which prints a traceback of its own
    config = get_cfg()
    try:
        config.merge_from_file(str(path), allow_unsafe=False)
    except Exception as error:  # yacs reports with assertions, KeyError and more
        raise ModelError(f"{path} is not a plain detectron2 YAML config: {error}") from error
    for key, choices in SUPPORTED.items():
        section, _, name = key.rpartition(".")
        value = (config.MODEL[section] if section else config.MODEL)[name]
        if value not in choices:
            raise ModelError(f"{path}: MODEL.{key} is {value}; it must be {' or '.join(choices)}")
    config.MODEL.DEVICE = "cpu"
    return config


def labels(choice: Choice) -> list[str]:
    """The class names of the config's data set if detectron2 knows them, and numbers if not."""
    config = read_config(detectron2_files(choice)["config"])
    count = config.MODEL.ROI_HEADS.NUM_CLASSES
    for dataset in config.DATASETS.TRAIN[:1]:
        names = MetadataCatalog.get(dataset).get("thing_classes", ())
        if len(names) == count:
            return list(names)
    return [f"class {i}" for i in range(count)]


def trained(choice: Choice) -> tuple[Any, Any]:
    """The config, and its model with the checkpoint loaded, in float32."""
    files = detectron2_files(choice)
    config, path = read_config(files["config"]), files["weights"]
    state = _read_pickle(path) if path.suffix == ".pkl" else read_checkpoint(path)
    try:
        model = build_model(config)
    except (AssertionError, KeyError, ValueError) as error:
        raise ModelError(f"detectron2 cannot build {files['config']}: {error}") from error
    load_exactly(model, {k: v for k, v in state.items() if not any(u in k for u in UNUSED)}, path)
    return config, model.eval().requires_grad_(False)


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in ARRAY_BUILDERS:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return super().find_class(module, name)


def _read_pickle(path: Path) -> dict[str, Tensor]:
    """The model zoo's format: a pickle of NumPy arrays by name, under "model"."""
    try:
        with path.open("rb") as file:
            arrays = _ArraysOnly(file, encoding="latin1").load()["model"]
        return {name: torch.tensor(np.asarray(array)) for name, array in arrays.items()}
    except Exception as error:  # a damaged file fails in many ways
        raise ModelError(f"{path} is not a detectron2 pickle of arrays: {error!r}") from error
