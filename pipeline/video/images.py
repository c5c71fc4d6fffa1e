"""Still images, animated ones and folders of numbered frames, through Pillow."""

import re
import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from ...manifests.locations import open_bytes, reaching
from ...manifests.series import frame_files
from ...names import PILLOW_FORMATS
from ..errors import VideoError
from .limits import MAX_PIXELS, check_length, check_size
from .reader import Picture, Pixels, Reader, Request

_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|BM|RIFF....WEBP|II[*+]\0|MM\0[*+]|....ftypavi[fs]|P[1-6]\s", re.DOTALL
)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DEFAULT_DELAY = 100  # ms that browsers show a frame that states no duration


def is_image(head: bytes) -> bool:
    return bool(_SIGNATURE.match(head))


class Still(NamedTuple):
    """A `Picture` that Pillow decoded."""

    number: int
    image: Image.Image

    def rgb(self) -> Pixels:
        return np.array(self.image)

    def thumbnail(self, width: int, height: int) -> Pixels:
        return np.array(self.image.resize((width, height), Image.Resampling.BOX))


class ImageReader(Reader):
    """One file. Only PNG, WebP and AVIF animate: further pictures in the others are previews."""

    decoder = "pillow"

    def __init__(self, request: Request, file: IO[bytes]) -> None:
        super().__init__(request)
        self._file = file
        delays = []
        with _opened(file) as image:
            self._first = _as_shown(image)
            if image.format in ("PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False):
                for frame in ImageSequence.Iterator(image):
                    request.beat()
                    frame.load()
                    delays.append(frame.info.get("duration") or _DEFAULT_DELAY)
        self.size, self.is_still = self._first.size, not delays
        self._set_times(np.cumsum([0, *delays[:-1]]) / 1000)

    def _pictures(self, wanted: NDArray[np.int64]) -> Generator[Picture, None, None]:
        if self.is_still:
            yield Still(0, self._first)
            return
        with _opened(self._file) as image:
            for number in wanted.tolist():
                self.request.beat()
                image.seek(number)
                yield Still(number, _as_shown(image) if number else self._first)


class FolderReader(Reader):
    """The images of a folder in the order of their numbers, at the size of the first."""

    decoder = "pillow"

    def __init__(self, request: Request, folder: str, fps: float) -> None:
        super().__init__(request)
        with reaching(folder):
            self._paths = frame_files(folder)
        if not self._paths:
            raise VideoError("the folder holds no images")
        check_length(len(self._paths))
        self._set_times(np.arange(len(self._paths)) / fps)
        self.size = self._load(0).size

    def _pictures(self, wanted: NDArray[np.int64]) -> Generator[Picture, None, None]:
        for number in wanted.tolist():
            image = self._load(number)
            yield Still(number, image if image.size == self.size else image.resize(self.size))

    def _load(self, number: int) -> Image.Image:
        self.request.beat()
        path = self._paths[number]
        with reaching(path), open_bytes(path) as file, _opened(file) as image:
            return _as_shown(image)


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(file, formats=PILLOW_FORMATS)
        check_size(*image.size)
        yield image
    except Image.DecompressionBombError as error:
        raise VideoError(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise VideoError("not an image, or its header is damaged") from error
    except VideoError:
        raise
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise VideoError(f"damaged image: {error}") from error


def _as_shown(image: Image.Image) -> Image.Image:
    """Upright 8-bit RGB, with whatever is transparent laid on white."""
    image.load()  # a TIFF turns itself, and drops the tag
    # ImageOps.exif_transpose also rewrites the tags, and fails on faulty ones that we never read.
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if turn is not None:
        image = image.transpose(turn)
    elif getattr(image, "is_animated", False):  # its next frame would overwrite this one
        image = image.copy()
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip at 255
        levels = np.asarray(image) / 257
        image = Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))
    elif image.mode == "F":
        raise VideoError("a floating-point image has no set range of brightness: save it as PNG")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
