"""Pixels from the two general decoders. Pillow reads the most layouts, but only OpenCV keeps over 8 bits of colour."""

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import ceil

import cv2
import numpy as np
from PIL import Image

from cvi_batch.imaging.colour.convert import in_bytes

BAND = 250_000  # pixels that are converted at a time, so that no step holds one more copy of a large picture

_raising_limit = threading.RLock()


@contextmanager
def pillow_allowing(pixels: float) -> Iterator[None]:
    """Pillow has a limit of its own, in a global that the user's program may rely on. It is raised only for a while."""
    if pixels <= (Image.MAX_IMAGE_PIXELS or pixels):
        yield
        return
    with _raising_limit:
        limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = ceil(pixels)
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def stream_of(data: bytes) -> io.BufferedReader:
    """Given a bare `BytesIO`, Pillow would copy the whole file to learn its length."""
    return io.BufferedReader(io.BytesIO(data))


def open_in_pillow(data: bytes, format: str) -> Image.Image:
    return Image.open(stream_of(data), formats=[format])


def bands(height: int, width: int) -> Iterator[slice]:
    rows = max(BAND // width, 1)
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def in_bands(convert: Callable[[np.ndarray], np.ndarray], picture: np.ndarray) -> np.ndarray:
    """`convert(picture)`, where each pixel's result depends on that pixel alone."""
    sample = convert(picture[:1])
    result = np.empty((len(picture), *sample.shape[1:]), sample.dtype)
    for rows in bands(*picture.shape[:2]):
        result[rows] = convert(picture[rows])
    return result


def pillow_cost(image: Image.Image) -> float:
    """The bytes for each pixel that `by_pillow` holds: Pillow's own picture, and ours."""
    if _is_deep_grey(image):
        return 13.5
    return 4.6 + Image.getmodebands(_plain_mode(image))


def by_pillow(image: Image.Image) -> np.ndarray:
    """As 8-bit grey, RGB, RGBA or CMYK."""
    image.load()
    if _is_deep_grey(image):
        return _grey_in_bytes(np.asarray(image))
    mode = _plain_mode(image)
    width, height = image.size
    pixels = np.empty((height, width) if mode == "L" else (height, width, len(mode)), np.uint8)
    for rows in bands(height, width):
        pixels[rows] = np.asarray(image.crop((0, rows.start, width, rows.stop)).convert(mode))
    return pixels


def by_opencv(data: bytes) -> np.ndarray | None:
    """Grey, RGB or RGBA with all their bits, or None if OpenCV cannot read them."""
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        return None
    if pixels is None or pixels.ndim == 2:
        return pixels
    for rows in bands(*pixels.shape[:2]):
        pixels[rows, :, :3] = pixels[rows, :, 2::-1]  # from BGR
    return pixels


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _plain_mode(image: Image.Image) -> str:
    if image.has_transparency_data:
        return "RGBA"
    return image.mode if image.mode in ("L", "CMYK") else "RGB"


def _grey_in_bytes(grey: np.ndarray) -> np.ndarray:
    """Scanners and X-ray plates keep 10 or 12 bits in 16. Taken as a full 16, they would be black."""
    brightest = max(np.nan_to_num(grey[rows]).max() for rows in bands(*grey.shape))
    white = next((top for top in (1, 255, 1023, 4095, 65535) if brightest <= top), float(brightest))
    return in_bands(lambda band: in_bytes(band.astype(np.float32), white), grey)
