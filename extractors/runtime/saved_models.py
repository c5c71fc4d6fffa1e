"""Models as transformers or OpenCLIP saves them, on the hub or in a folder. Imports no torch."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import ModelError
from .weights import cached_hub_file, first_line, local_file

OPEN_CLIP = "open_clip_config.json"
PREPROCESSORS = (
    "preprocessor_config.json",
    "video_preprocessor_config.json",
    "processor_config.json",
)
TOKENIZERS = "tokenizer.json", "vocab.json", "vocab.txt", "spiece.model", "tokenizer.model"
_WEIGHTS = (
    ("model.safetensors", "model-*.safetensors"),
    ("pytorch_model.bin", "pytorch_model-*.bin"),
)
_OPEN_CLIP_WEIGHTS = ("open_clip_model.safetensors",), ("open_clip_pytorch_model.bin",)
_DESCRIPTIONS = ["*.json", "*.txt", "*.model"]  # never *.py: a model's own code is not run


@dataclass(frozen=True)
class SavedModel:
    name: str  # as the user gave it
    setting: str  # that gave it
    folder: Path
    own_weights: str | None = None  # a checkpoint file, in place of the folder's
    is_open_clip: bool = False

    @property
    def _config_file(self) -> Path:
        return self.folder / (OPEN_CLIP if self.is_open_clip else "config.json")

    @cached_property
    def config(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._config_file.read_bytes()))
        except (ValueError, TypeError) as error:
            raise ModelError(f"{self._config_file} is not valid JSON ({error})") from error

    @property
    def model_type(self) -> str:
        return str(
            self.config.get("model_type", "timm_wrapper" * ("pretrained_cfg" in self.config))
        )

    @property
    def weights(self) -> list[Path]:
        """No file unless all are there."""
        if self.own_weights is not None:
            return [local_file(self.own_weights)]
        for patterns in _OPEN_CLIP_WEIGHTS if self.is_open_clip else _WEIGHTS:
            if found := sorted(file for pattern in patterns for file in self.folder.glob(pattern)):
                count = found[0].stem.partition("-of-")[2]
                return found if len(found) >= int(count or 1) else []
        return []

    def has(self, *names: str) -> bool:
        return any((self.folder / name).is_file() for name in names)

    def files(self) -> dict[str, Path]:
        """All that decides the model's results, each under a key of its own."""
        shards = {f"weights {i}" if i else "weights": file for i, file in enumerate(self.weights)}
        others = [*PREPROCESSORS, *TOKENIZERS, "generation_config.json"]
        described = {f"model {name}": self.folder / name for name in others if self.has(name)}
        return {"model": self._config_file, **shards, **described}

    def wrong_kind(self, wanted: str) -> ModelError:
        kind = f"a {self.model_type} model" if self.model_type else "of no known type"
        return ModelError(f"{self.setting} needs {wanted}, but {self.name} is {kind}")


def is_saved(model: str) -> bool:
    """Whether a name is a hub repository or a folder, rather than one that a library lists."""
    return "/" in model or Path(model, "config.json").is_file()


def described_model(
    name: str, setting: str, weights: str | None = None, may_be_open_clip: bool = False
) -> SavedModel:
    """The model's config and perhaps no more. The cache is asked first."""
    configs = (OPEN_CLIP, "config.json") if may_be_open_clip else ("config.json",)
    if not (folder := Path(name).expanduser()).is_dir():
        cached = cached_hub_file(name, configs)
        # timm caches its own config alone, from a repository that may have OpenCLIP's too.
        if cached and may_be_open_clip and cached.name != OPEN_CLIP:
            cached = (
                cached if "model_type" in SavedModel(name, setting, cached.parent).config else None
            )
        folder = cached.parent if cached else _download(name, setting, _DESCRIPTIONS)
    found = [config for config in configs if (folder / config).is_file()]
    if not found:
        raise ModelError(f"{name} is not a saved model for {setting}: it has no config.json")
    # A repository may hold both, and transformers is then the one to ask.
    plain = SavedModel(name, setting, folder, weights)
    is_open_clip = found[0] == OPEN_CLIP and not (len(found) > 1 and "model_type" in plain.config)
    return SavedModel(name, setting, folder, weights, is_open_clip)


def saved_model(
    name: str,
    setting: str,
    weights: str | None = None,
    needs: tuple[tuple[str, ...], ...] = (PREPROCESSORS,),
    may_be_open_clip: bool = False,
) -> SavedModel:
    """The model with its weights, and one file of each of `needs`. Downloads what is absent."""
    model = described_model(name, setting, weights, may_be_open_clip)

    def lacking() -> list[str]:
        is_timm = model.is_open_clip or model.model_type == "timm_wrapper"
        return [names[0] for names in needs if not (is_timm or model.has(*names))]

    is_local = Path(name).expanduser().is_dir()
    if not is_local and (lacking() or not model.weights):
        _download(name, setting, _DESCRIPTIONS, model.folder.name)
        model = described_model(name, setting, weights, may_be_open_clip)
    if lacking():
        raise ModelError(f"{name} is not a model for {setting}: it has no {lacking()[0]}")
    for patterns in _OPEN_CLIP_WEIGHTS if model.is_open_clip else _WEIGHTS:
        if not (is_local or model.weights):
            _download(name, setting, list(patterns), model.folder.name)
    if not model.weights:
        raise ModelError(f"{name}, for {setting}, has no weights: it needs a model.safetensors")
    return model


def _download(name: str, setting: str, patterns: list[str], commit: str | None = None) -> Path:
    from huggingface_hub import snapshot_download
    from tqdm import tqdm

    class Hidden(tqdm):
        def __init__(self, *given: Any, **options: Any) -> None:
            super().__init__(*given, **options | {"disable": True})

    bar: Any = Hidden if patterns is _DESCRIPTIONS else None
    try:
        folder = snapshot_download(
            name, revision=commit, allow_patterns=patterns, ignore_patterns="*/*", tqdm_class=bar
        )
    except Exception as error:  # the hub client passes on its HTTP library's own errors
        raise ModelError(
            f"cannot get {name} from the hub ({first_line(error)}). Download it elsewhere, and set "
            f"{setting} to its folder"
        ) from error
    return Path(folder)
