"""Where the weights of timm's models are. Finding cached ones imports neither timm nor torch."""

import difflib
from pathlib import Path

from ..errors import ModelError
from .weights import HOW_TO_SUPPLY, cached_hub_file, hub_file, local_file, url_file

TIMM_FILES = ("model.safetensors", "open_clip_model.safetensors", "pytorch_model.bin")
# timm's own choices for the commonest bare names; asking it would cost a rerun seconds of imports.
DEFAULT_TAGS = {"vgg16": "vgg16.tv_in1k"} | {
    f"resnet{depth}": f"resnet{depth}.{'a1h' if depth > 50 else 'a1'}_in1k"
    for depth in (18, 34, 50, 101, 152)
}


def timm_file(model: str, weights: str | None) -> Path:
    """The user's file, or else the one that timm lists for the model."""
    if weights is not None:
        return local_file(weights)
    if model.startswith(("hf-hub:", "hf_hub:")):
        return hub_file(model.partition(":")[2], *TIMM_FILES)
    name = model.removeprefix("timm/")
    if found := cached_hub_file(f"timm/{DEFAULT_TAGS.get(name, name)}", TIMM_FILES):
        return found
    return published_file(model)


def checked_name(model: str) -> str:
    import timm
    from timm.models import parse_model_name, split_model_name_tag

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
    from timm.models import get_pretrained_cfg

    config = get_pretrained_cfg(checked_name(model))
    if config is not None and config.hf_hub_id:
        named = [config.hf_hub_filename] if config.hf_hub_filename else []
        return hub_file(config.hf_hub_id, *TIMM_FILES, *named)
    if config is not None and isinstance(config.url, str) and config.url:
        return url_file(config.url, has_checksum=False)  # timm does not vouch for its names
    raise ModelError(f"timm lists no weights for {model}. {HOW_TO_SUPPLY}")
