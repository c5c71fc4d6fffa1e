"""The largest input that is accepted. Anything beyond is refused before it is decoded."""

from ..errors import VideoError

MAX_SIDE = 16_384
MAX_PIXELS = 128_000_000
MAX_HOURS = 24
MAX_FRAMES = 6_000_000  # a day at 60 frames a second fits
MAX_SAMPLED = 250_000


def check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise VideoError(
            f"{width}x{height} is over the limit of {MAX_SIDE:,} pixels a side"
            f" and {MAX_PIXELS // 10**6} megapixels"
        )


def check_length(frames: int = 0, seconds: float = 0) -> None:
    if frames > MAX_FRAMES:
        raise VideoError(f"longer than the limit of {MAX_FRAMES:,} frames")
    if seconds > MAX_HOURS * 3600:
        raise VideoError(f"{seconds / 3600:,.1f} hours is over the limit of {MAX_HOURS} hours")


def check_sampled(frames: float) -> None:
    if frames > MAX_SAMPLED:
        raise VideoError(
            f"{frames:,.0f} sampled frames is over the limit of {MAX_SAMPLED:,} a video:"
            " sample more sparsely, or list it as segments"
        )
