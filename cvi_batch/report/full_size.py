"""A photo for a page that has its file, and so can show more pixels than the method looked at."""

from base64 import b64encode
from contextlib import suppress

import numpy as np

from cvi_batch.errors import Rejected
from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.photo import Photo
from cvi_batch.imaging.thumbnail import as_jpeg

SIDE = 4096  # which keeps all of a 12 MP photo, in about 3 MB


def full_size(data: bytes, photo: Photo) -> np.ndarray:
    """`photo` is what was decoded from `data`. It stands in if more pixels would need too much memory."""
    with suppress(Rejected):
        return decode(data, SIDE).pixels
    return photo.pixels


def for_page(pixels: np.ndarray) -> str:
    """A JPEG in base64, with the fine detail that a thumbnail gives up."""
    return b64encode(as_jpeg(pixels, quality=90)).decode()
