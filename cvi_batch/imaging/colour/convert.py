"""The one conversion, whichever format the pixels and their colour space came from."""

import cv2
import numpy as np
from PIL import Image

from cvi_batch.imaging.colour import curves
from cvi_batch.imaging.colour.icc import Profile
from cvi_batch.imaging.colour.spaces import Space

type Declared = Profile | Space | None

BLACK = 0.005  # of white's light. A cut-out's background is darker, and says nothing about the exposure
MOSTLY = 75  # the percentage of an HDR photo that is kept at or below white


def to_srgb(pixels: np.ndarray, declared: Declared, top: float = 255) -> np.ndarray:
    """(height, width, 3) bytes, from grey, RGB or CMYK `pixels` whose full signal is `top`."""
    if isinstance(declared, Space):
        return _through_light(pixels, declared, top)
    pixels = in_bytes(pixels, top)
    if declared is None and pixels.shape[2:] == (3,):
        return np.require(pixels, requirements=["C_CONTIGUOUS", "OWNDATA", "WRITEABLE"])
    image = _as_image(pixels)
    return np.array((declared.apply(image) if declared else image).convert("RGB"))


def in_bytes(pixels: np.ndarray, top: float) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    return np.rint(np.clip(np.nan_to_num(pixels / top), 0, 1) * 255).astype(np.uint8)


def _as_image(pixels: np.ndarray) -> Image.Image:
    if pixels.shape[2:] == (4,):
        return Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes())
    return Image.fromarray(pixels)


def _through_light(pixels: np.ndarray, space: Space, top: float) -> np.ndarray:
    if pixels.shape[2:] == (4,):  # the space is of the RGB that the inks were made from
        pixels = to_srgb(pixels, None)
    signal = np.nan_to_num(pixels / np.float32(top), posinf=1)
    if signal.ndim == 2:
        signal = np.dstack(3 * [signal])
    if space.is_narrow:
        step = (top + 1) / 256 / top  # one 8-bit level
        signal = (signal - 16 * step) / (219 * step)
    light = (space.curve(signal.clip(0)) / space.white).astype(np.float32)
    light = cv2.transform(light, space.matrix()).clip(0)
    if space.is_hdr:
        light = _within_white(light)
    return in_bytes(curves.srgb_signal(light), 1)


def _within_white(light: np.ndarray) -> np.ndarray:
    """Fit HDR light into sRGB. What lies within white already is left alone, so that it keeps its sRGB twin's grade."""
    brightest = light.max(2, keepdims=True)
    lit = brightest[brightest > BLACK]
    white = max(1, np.percentile(lit, MOSTLY)) if lit.size else 1
    # Clipping each channel by itself would turn bright red skin yellow, and then white.
    return light / np.maximum(brightest, white)
