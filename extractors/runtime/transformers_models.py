"""Loading a saved model with transformers: exactly its weights, and none of its code."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from ..errors import ModelError
from .saved_models import SavedModel
from .weights import first_line, read_checkpoint


@contextmanager
def quietly() -> Iterator[None]:
    """Without the library's reports and progress bars: whatever matters is checked here."""
    logging = transformers.logging
    level, shows_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(level)
        if shows_bars:
            logging.enable_progress_bar()


@contextmanager
def loading(saved: SavedModel) -> Iterator[None]:
    """Report whatever a library raises about a model as a fault of that model."""
    try:
        with quietly():
            yield
    except (ModelError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise ModelError(f"{saved.name} cannot be used for {saved.setting} ({cause})") from error


def load_part(kind: Any, saved: SavedModel) -> Any:
    """A config, a processor or a tokenizer."""
    if saved.model_type not in transformers.CONFIG_MAPPING and "auto_map" in saved.config:
        raise ModelError(f"{saved.name} needs code of its own, which is never run")
    with loading(saved):
        return kind.from_pretrained(saved.folder, trust_remote_code=False)


def load_model(kind: Any, saved: SavedModel, **changes: Any) -> Any:
    """In float32 on the CPU. A pooling layer that the checkpoint lacks is left out."""
    config = load_part(transformers.AutoConfig, saved)
    config.update({key: value for key, value in changes.items() if hasattr(config, key)})
    options: dict[str, Any] = {
        "config": config,
        "dtype": torch.float32,
        "output_loading_info": True,
    }
    with loading(saved):
        if saved.own_weights is None:
            model, report = kind.from_pretrained(saved.folder, trust_remote_code=False, **options)
        else:
            own = kind._model_mapping[type(config)]
            state = read_checkpoint(saved.own_weights)
            model, report = own.from_pretrained(None, state_dict=state, **options)
    missing = [key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")]
    if any(key.startswith("pooler.") for key in missing):
        model.pooler = None
    if missing := sorted(key for key in missing if not key.startswith("pooler.")):
        raise ModelError(
            f"{saved.own_weights or saved.name} does not fit {saved.setting}: {len(missing)} of a "
            f"{type(model).__name__}'s tensors are missing ({missing[0]})"
        )
    return model.eval().requires_grad_(False)


def preprocess(processor: Any, pixels: Tensor, **options: Any) -> dict[str, Tensor]:
    """A model's inputs for (B, H, W, 3) uint8 RGB frames, on their device."""
    images = pixels.permute(0, 3, 1, 2)
    given = {"return_tensors": "pt", "input_data_format": "channels_first", "device": pixels.device}
    inputs = processor(images, **given, **options)
    return {key: value.to(pixels.device) for key, value in inputs.items() if torch.is_tensor(value)}


class Pooled(nn.Module):
    """A backbone's pooled output. Without one, its class token, or else the mean of its map."""

    def __init__(self, model: Any, **options: Any) -> None:
        super().__init__()
        self.model, self._options = model, options
        self._has_token = any(name.endswith("cls_token") for name, _ in model.named_parameters())

    def forward(self, *pixels: Tensor, **inputs: Tensor) -> Tensor:
        outputs = self.model(*pixels, **inputs, **self._options)
        if (pooled := getattr(outputs, "pooler_output", None)) is not None:
            return pooled.flatten(1)
        states = outputs.last_hidden_state.float()
        if states.ndim == 4:
            return states.mean((2, 3))
        return states[:, 0] if self._has_token else states.mean(1)
