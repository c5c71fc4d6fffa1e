"""timm's models, with exactly their weights."""

import inspect
from typing import Any

import timm
from torch import nn
from torch.overrides import TorchFunctionMode

from ..errors import ModelError
from .timm_files import checked_name, timm_file
from .weights import (
    load_exactly,
    read_checkpoint,
)

RANDOM_FILLS = ("normal_", "uniform_", "kaiming_uniform_")


class WithoutRandomFill(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(target, nn.Parameter) and func.__name__ in RANDOM_FILLS:
            return target.data.zero_()
        return func(*args, **kwargs)


def load_timm(model: str, weights: str | None, size: int | None = None) -> Any:
    """A timm model without its classifier: float32, on the CPU, ready for `tune`.

    A model that takes one input size only is built for `size` x `size`, if that is given.
    """
    name = checked_name(model)
    path = timm_file(model, weights)
    # Drawing random weights takes longer than loading the real ones: seconds, for VGG.
    with WithoutRandomFill():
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
