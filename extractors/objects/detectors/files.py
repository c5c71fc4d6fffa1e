"""Where each family's weights and configs are, by the setting that names them. Imports no torch."""

from importlib.util import find_spec
from pathlib import Path

from ...errors import ModelError
from ...runtime.weights import TORCHVISION_URL, local_file, url_file
from .choice import Choice

TORCHVISION_FILES = {
    "fasterrcnn_resnet50_fpn": "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth",
    "fasterrcnn_resnet50_fpn_v2": "fasterrcnn_resnet50_fpn_v2_coco-dd69338a.pth",
    "fasterrcnn_mobilenet_v3_large_fpn": "fasterrcnn_mobilenet_v3_large_fpn-fb6a3cc7.pth",
    "fasterrcnn_mobilenet_v3_large_320_fpn": "fasterrcnn_mobilenet_v3_large_320_fpn-907ea3f9.pth",
    "maskrcnn_resnet50_fpn": "maskrcnn_resnet50_fpn_coco-bf2d0c1e.pth",
    "maskrcnn_resnet50_fpn_v2": "maskrcnn_resnet50_fpn_v2_coco-73cbd019.pth",
}
VISUAL_GENOME = Path(__file__).parent / "detectron2" / "visual-genome.yaml"


def torchvision_files(choice: Choice) -> dict[str, Path]:
    files = {} if choice.config is None else {"config": _config_file(choice.config)}
    if choice.weights is not None:
        return files | {"weights": local_file(choice.weights)}
    if choice.model not in TORCHVISION_FILES:
        raise ModelError(f"{choice.model} has no official weights: set objects.weights to a file")
    return files | {"weights": url_file(TORCHVISION_URL + TORCHVISION_FILES[choice.model])}


def detectron2_files(choice: Choice) -> dict[str, Path]:
    """`config` is a YAML file, its name in detectron2's model zoo, or "visual-genome"."""
    package = find_spec("detectron2")
    if package is None or package.origin is None:
        raise ModelError(
            "detectron2 is not installed, and is not on PyPI. "
            "Make the conda-forge environment of environment-detectron2.yml and run from there"
        )
    if choice.config is None:
        raise ModelError("detectron2 needs objects.config: a YAML file or a model zoo name")
    in_zoo = Path(package.origin).parent / "model_zoo" / "configs" / choice.config
    from_zoo = not Path(choice.config).is_file() and in_zoo.is_file()
    named = VISUAL_GENOME if choice.config == VISUAL_GENOME.stem else choice.config
    config = in_zoo if from_zoo else _config_file(named)
    files = {"config": config} | {f"base {i}": base for i, base in enumerate(_bases(config))}
    if choice.weights is not None:
        return files | {"weights": local_file(choice.weights)}
    if not from_zoo:
        raise ModelError(f"{config} has no official weights: set objects.weights to a file")
    return files | {"weights": _zoo_file(choice.config)}


def _config_file(path: str | Path) -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        raise ModelError(f"{file}: no such config file")
    return file


def _bases(config: Path, seen: tuple[Path, ...] = ()) -> list[Path]:
    """The files that a config inherits from. They decide its results as much as it does."""
    import yaml

    if config.resolve() in seen:
        raise ModelError(f"{config} inherits from itself")
    try:
        named = yaml.safe_load(config.read_bytes()).get("_BASE_", [])
    except (yaml.YAMLError, AttributeError) as error:
        raise ModelError(
            f"{config} is not plain YAML, and Python in a config is never run: {error}"
        ) from None
    names = [named] if isinstance(named, str) else named
    bases = [_config_file(config.parent / Path(name).expanduser()) for name in names]
    return [file for base in bases for file in [base, *_bases(base, (*seen, config.resolve()))]]


def _zoo_file(config: str) -> Path:
    from detectron2 import model_zoo

    try:
        return url_file(model_zoo.get_checkpoint_url(config))
    except RuntimeError:
        raise ModelError(f"{config} has no official weights: set objects.weights") from None
