"""Which library a model's name belongs to, and where its files are. Imports no torch."""

from pathlib import Path
from typing import NamedTuple

from ..errors import ModelError
from ..runtime.saved_models import (
    PREPROCESSORS,
    TOKENIZERS,
    SavedModel,
    described_model,
    is_saved,
    saved_model,
)
from ..runtime.timm_files import timm_file
from ..runtime.weights import TORCHVISION_URL, local_file, url_file

# Keys in the configs of detectors, video models and models of sound.
_NOT_A_BACKBONE = {"num_queries", "num_frames", "frames_per_clip", "num_mel_bins"}


def is_timm(model: str) -> bool:
    return model.startswith(("timm/", "hf-hub:", "hf_hub:", "local-dir:")) or not is_saved(model)


def saved_backbone(model: str, weights: str | None) -> SavedModel:
    return saved_model(model, "`model`", weights)


def backbone_files(model: str, weights: str | None) -> dict[str, Path]:
    if is_timm(model):
        return {"weights": timm_file(model, weights)}
    keys = (described := described_model(model, "`model`")).config.keys()
    is_text = "vocab_size" in keys and not keys & {"vision_config", "image_size"}
    if is_text or keys & _NOT_A_BACKBONE:
        raise described.wrong_kind("an image backbone")
    return saved_backbone(model, weights).files()


def saved_image_text(model: str) -> SavedModel:
    needs = PREPROCESSORS, TOKENIZERS
    if not described_model(model, "`model`", may_be_open_clip=True).has("open_clip_config.json"):
        saved = described_model(model, "`model`")
        if "text_config" not in saved.config and "text_config_dict" not in saved.config:
            raise saved.wrong_kind("a model of images and text, such as CLIP or SigLIP")
    return saved_model(model, "`model`", None, needs, may_be_open_clip=True)


def everyday_texts() -> list[str]:
    """Descriptions of all sorts of video, to see how close a video comes to any text at all."""
    return Path(__file__).with_name("everyday_texts.txt").read_text().splitlines()


def saved_whisper(model: str) -> SavedModel:
    if (described := described_model(model, "`model`")).model_type != "whisper":
        raise described.wrong_kind("a Whisper model")
    return saved_model(model, "`model`", None, (PREPROCESSORS, TOKENIZERS))


class VideoNetwork(NamedTuple):
    file: str  # of the Kinetics-400 weights
    width: int  # of the features
    window: int = 16  # the frames, and their rate, that torchvision evaluated it with
    fps: float = 15


TORCHVISION_VIDEO = {
    "s3d": VideoNetwork("s3d-d76dad2f.pth", 1024),
    "r3d_18": VideoNetwork("r3d_18-b3b3357e.pth", 512),
    "mc3_18": VideoNetwork("mc3_18-a90a0ba3.pth", 512),
    "r2plus1d_18": VideoNetwork("r2plus1d_18-91a641e6.pth", 512),
    "mvit_v1_b": VideoNetwork("mvit_v1_b-dbeb1030.pth", 768, fps=7.5),
    "mvit_v2_s": VideoNetwork("mvit_v2_s-ae3be167.pth", 768, fps=7.5),
    "swin3d_t": VideoNetwork("swin3d_t-7615ae03.pth", 768, window=32),
    "swin3d_s": VideoNetwork("swin3d_s-da41c237.pth", 768, window=32),
    "swin3d_b": VideoNetwork("swin3d_b_1k-24f7c7c6.pth", 1024, window=32),
}
# A config gives the window but not its rate. These are of pretraining, or of Kinetics at 30 fps.
_RATES = {"videomae": 7.5, "vivit": 15, "vjepa2": 4}
_TIMESFORMER_RATES = {8: 30 / 32, 16: 30 / 16, 96: 30 / 4}  # by window


def own_window(model: str) -> tuple[int, float | None]:
    """The frames and the rate that a video model was trained on. The rate may be unknown."""
    if not is_saved(model):
        return _listed(model)[2:]
    saved = described_model(model, "`model`")
    window = saved.config.get("frames_per_clip") or saved.config.get("num_frames")
    if not isinstance(window, int):
        raise saved.wrong_kind("a video model, such as VideoMAE or V-JEPA 2")
    if saved.model_type == "timesformer":
        return window, _TIMESFORMER_RATES.get(window)
    return window, _RATES.get(saved.model_type)


def motion_files(model: str, weights: str | None) -> dict[str, Path]:
    own_window(model)
    if is_saved(model):
        return saved_backbone(model, weights).files()
    if weights is not None:
        return {"weights": local_file(weights)}
    return {"weights": url_file(TORCHVISION_URL + _listed(model).file)}


def _listed(model: str) -> VideoNetwork:
    if model not in TORCHVISION_VIDEO:
        raise ModelError(
            f"there is no video network {model!r}; choose from {', '.join(TORCHVISION_VIDEO)}, or "
            "give the hub name or folder of a transformers model"
        )
    return TORCHVISION_VIDEO[model]
