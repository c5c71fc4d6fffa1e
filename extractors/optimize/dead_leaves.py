"""Seeded pictures with the edges, scales and contrast of photographs, for probing networks."""

import numpy as np
from numpy.typing import NDArray


def dead_leaves(count: int, height: int, width: int, seed: int = 0) -> NDArray[np.uint8]:
    """(count, height, width, 3): striped ellipses of all sizes, each partly hiding those before."""
    random = np.random.RandomState(seed)  # unlike Generator, its numbers are fixed for good
    pictures = np.full((count, height, width, 3), 128, np.float32)
    for picture in pictures:
        for rank in range(1, 300):
            radius = max(height, width) * 0.6 * rank**-0.7
            y, x = random.randint(height), random.randint(width)
            top, left = max(0, int(y - radius)), max(0, int(x - radius))
            patch = picture[top : int(y + radius) + 1, left : int(x + radius) + 1]
            dy = np.arange(top - y, top - y + patch.shape[0])[:, None]
            dx = np.arange(left - x, left - x + patch.shape[1])
            angle, slimness, frequency, contrast = random.uniform(size=4)
            along = dx * np.cos(angle * np.pi) + dy * np.sin(angle * np.pi)
            across = dy * np.cos(angle * np.pi) - dx * np.sin(angle * np.pi)
            inside = along**2 + (across * (1 + 4 * slimness**2)) ** 2 <= radius**2
            colour = random.uniform(0, 255) + random.normal(0, 40, 3)
            stripes = 100 * contrast**3 * np.sin(along[inside] * 1.5 * frequency**3)
            patch[inside] = colour + stripes[:, None]
    return pictures.clip(0, 255).astype(np.uint8)
