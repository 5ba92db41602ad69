"""From the colours that a file declares to sRGB."""

import io
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageCms

DISPLAY_P3 = 12  # as a HEIC numbers those primaries
P3_TO_SRGB = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0982]])
GAMMA = 2.2


def to_srgb(image: Image.Image, profile: bytes | None, primaries: int | None) -> np.ndarray:
    """(height, width, 3) bytes. An ICC `profile` outranks `primaries`, and with neither the image is sRGB."""
    if profile and (transform := _transform(profile, image.mode)):
        return np.array(transform.apply(image))
    pixels = np.array(image if image.mode == "RGB" else image.convert("RGB"))
    if primaries != DISPLAY_P3:
        return pixels
    linear = cv2.transform((pixels / np.float32(255)) ** GAMMA, P3_TO_SRGB)
    return np.rint(255 * linear.clip(0, 1) ** (1 / GAMMA)).astype(np.uint8)


@lru_cache(16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # viewers, too, ignore a profile that is broken or does not fit the pixels
        return None
