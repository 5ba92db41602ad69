"""Refuse a photo that cannot show what matters, with a reason that a patient can act on."""

import cv2
import numpy as np

from cvi_batch.clinical import Reason
from cvi_batch.errors import Rejected

FEWEST_PIXELS = 80**2  # on the leg
LIT, LEAST_LIT = 32, 0.02  # a pixel with a channel at this level is lit, and at least this share must be
LEAST_SHARPNESS = 1.33


def check_size(pixels: float) -> None:
    if pixels < FEWEST_PIXELS:
        raise Rejected(Reason.TOO_SMALL)


def check_light(colours: np.ndarray) -> None:
    """Judged by the brightest parts, since dark skin in good light still has highlights."""
    red, green, blue = np.moveaxis(colours, -1, 0)
    brightest = np.maximum(np.maximum(red, green), blue)  # many times quicker than max(-1)
    if (brightest >= LIT).mean() < LEAST_LIT:
        raise Rejected(Reason.TOO_DARK)


def check_focus(pixels: np.ndarray) -> None:
    if sharpness(pixels) < LEAST_SHARPNESS:
        raise Rejected(Reason.TOO_BLURRED)


def sharpness(pixels: np.ndarray) -> float:
    """How much the strongest edges lose when blurred: 1 if they were already soft.

    Texture will not do, because healthy skin has little.
    """
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return float(_edge_strength(grey, blur=0.8) / max(_edge_strength(grey, blur=2.5), 1e-3))


def _edge_strength(grey: np.ndarray, blur: float) -> float:
    """The mean of the largest 0.5% of the steps between neighbours, on every other row and column."""
    smooth = cv2.GaussianBlur(grey, (0, 0), blur)
    here, to_the_left, above = smooth[1::2, 1::2], smooth[1::2, :-1:2], smooth[:-1:2, 1::2]
    steps = np.abs(to_the_left - here) + np.abs(above - here)
    count = steps.size // 200 + 1
    return np.partition(steps, -count, axis=None)[-count:].mean()


def typology_angle(colour: np.ndarray) -> float:
    """The individual typology angle of an sRGB colour, in degrees. Brown and dark skin lie below 10."""
    lightness, _, yellow = cv2.cvtColor((colour / 255).astype(np.float32).reshape(1, 1, 3), cv2.COLOR_RGB2Lab)[0, 0]
    return float(np.degrees(np.arctan2(lightness - 50, max(yellow, 8))))
