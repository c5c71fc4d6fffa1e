"""timm's models, with exactly their weights."""

import difflib
import inspect
from pathlib import Path
from typing import Any

import timm
from timm.models import get_pretrained_cfg, parse_model_name, split_model_name_tag
from torch import nn
from torch.overrides import TorchFunctionMode

from ..errors import ModelError
from .weights import (
    HOW_TO_SUPPLY,
    TIMM_FILES,
    hub_file,
    load_exactly,
    read_checkpoint,
    timm_file,
    url_file,
)

RANDOM_FILLS = ("normal_", "uniform_", "kaiming_uniform_")


class _WithoutRandomFill(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(target, nn.Parameter) and func.__name__ in RANDOM_FILLS:
            return target.data.zero_()
        return func(*args, **kwargs)


def _check_name(model: str) -> str:
    source, name = parse_model_name(model.removeprefix("timm/"))
    if source is not None:
        return model
    architecture, tag = split_model_name_tag(name)
    known = timm.list_models(architecture, include_tags=True) if timm.is_model(architecture) else []
    if not known or (tag and name not in known):
        close = difflib.get_close_matches(name, known or timm.list_pretrained(), n=5)
        hint = f"; did you mean {', '.join(close)}?" if close else ""
        raise ModelError(f"timm has no model {model!r}{hint}")
    return name


def published_file(model: str) -> Path:
    """Download the weights that timm lists for a model."""
    config = get_pretrained_cfg(_check_name(model))
    if config is not None and config.hf_hub_id:
        named = [config.hf_hub_filename] if config.hf_hub_filename else []
        return hub_file(config.hf_hub_id, *TIMM_FILES, *named)
    if config is not None and isinstance(config.url, str) and config.url:
        return url_file(config.url)
    raise ModelError(f"timm lists no weights for {model}. {HOW_TO_SUPPLY}")


def load_timm(model: str, weights: str | None, size: int | None = None) -> Any:
    """A timm model without its classifier: float32, on the CPU, ready for `tune`.

    A model that takes one input size only is built for `size` x `size`, if that is given.
    """
    name = _check_name(model)
    path = timm_file(model, weights)
    # Drawing random weights takes longer than loading the real ones: seconds, for VGG.
    with _WithoutRandomFill():
        network: Any = timm.create_model(name, num_classes=0)
        if size and network.pretrained_cfg.get("fixed_input_size"):
            network = timm.create_model(name, num_classes=0, img_size=size)
    network.eval().requires_grad_(False)
    state = read_checkpoint(path)
    # Each family has a function that renames the tensors of its authors' own releases.
    family = inspect.getmodule(timm.models.model_entrypoint(network.pretrained_cfg["architecture"]))
    convert = getattr(family, "checkpoint_filter_fn", None) or getattr(family, "_filter_fn", None)
    if convert is not None:
        try:
            state = convert(*(state, network)[: len(inspect.signature(convert).parameters)])
        except (AssertionError, LookupError, RuntimeError, ValueError) as error:
            raise ModelError(f"{path} does not fit the model {model} ({error!r})") from error
    classifier = network.pretrained_cfg.get("classifier") or ()
    heads = [classifier] if isinstance(classifier, str) else list(classifier)
    dropped = tuple(f"{head.partition('.')[0]}." for head in [*heads, "AuxLogits"])
    own = network.state_dict()
    kept = {key: value for key, value in state.items() if key in own or not key.startswith(dropped)}
    load_exactly(network, kept, path)
    return network
