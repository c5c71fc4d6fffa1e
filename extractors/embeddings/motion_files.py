"""Where the weights of torchvision's video networks are. Imports no torch."""

from pathlib import Path

from ..errors import ModelError
from ..objects.detectors.files import TORCHVISION_URL
from ..runtime.weights import local_file, url_file

# The file of the Kinetics-400 weights, and the size of the features.
NETWORKS = {
    "s3d": ("s3d-d76dad2f.pth", 1024),
    "r3d_18": ("r3d_18-b3b3357e.pth", 512),
    "mc3_18": ("mc3_18-a90a0ba3.pth", 512),
    "r2plus1d_18": ("r2plus1d_18-91a641e6.pth", 512),
    "mvit_v1_b": ("mvit_v1_b-dbeb1030.pth", 768),
    "mvit_v2_s": ("mvit_v2_s-ae3be167.pth", 768),
    "swin3d_t": ("swin3d_t-7615ae03.pth", 768),
    "swin3d_s": ("swin3d_s-da41c237.pth", 768),
    "swin3d_b": ("swin3d_b_1k-24f7c7c6.pth", 1024),
}


def motion_file(model: str, weights: str | None) -> Path:
    """The user's file, or else the official one."""
    if model not in NETWORKS:
        raise ModelError(f"there is no video network {model!r}; choose from {', '.join(NETWORKS)}")
    return (
        url_file(TORCHVISION_URL + NETWORKS[model][0]) if weights is None else local_file(weights)
    )
