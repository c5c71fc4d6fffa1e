"""Every family of networks with seeded weights, saved as its library saves it, beside stock.

The parity tests take them small, and the benchmarks at full size. None needs the network.
"""

from . import backbones, detectors, video
from .base import Builder

FAMILIES: dict[str, Builder] = backbones.BUILDERS | detectors.BUILDERS | video.BUILDERS
