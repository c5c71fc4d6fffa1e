"""What to run in place of the papers' networks, where their weights cannot be had."""

from collections.abc import Mapping

from ...extractors.errors import ModelError
from .recipe import Stages

_DETR, _RESNET = "facebook/detr-resnet-50", "resnet50.a1_in1k"
_SUBSTITUTES = {  # by setting and value. With no `features`, a detector gives its own.
    ("model", "resnet101.tv_in1k"): _RESNET,
    ("model", "resnet152.tv_in1k"): _RESNET,
    ("model", "fasterrcnn_resnet50_fpn"): _DETR,
    ("model", "maskrcnn_resnet50_fpn"): _DETR,
    ("features", "resnet101.tv_in1k"): "",
    ("features", "vgg16.tv_in1k"): "",
}


def lacking_weights(stages: Stages, errors: Mapping[str, ModelError]) -> ModelError:
    """One error for all these stages, with the options that would go on without those files."""
    options = [
        f"--set {name}.{key}={substitute}"
        for name, error in errors.items()
        for (key, value), substitute in _SUBSTITUTES.items()
        if getattr(stages[name].settings, key, None) == value and value in str(error)
    ]
    advice = (
        "Or use the default recipe's networks in their place. Their features suit a model that you "
        f"train, but not a paper's checkpoint. Add:\n  {' '.join(options)}"
    )
    return ModelError("\n".join([*map(str, errors.values()), *[advice] * bool(options)]))
