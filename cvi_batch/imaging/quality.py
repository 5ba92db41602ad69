"""Refuse a photo that cannot show what matters, with a reason that a patient can act on."""

import cv2
import numpy as np

from cvi_batch.errors import Rejected

FEWEST_PIXELS = 80**2  # on the leg
DARKEST, SOFTEST = 32, 1.33
TOO_DARK = "too_dark", "The photo is too dark. Take it again in good light."
TOO_SMALL = "too_small", "The leg is too small in the photo. Move closer, or send the original."
TOO_BLURRED = "too_blurred", "The photo is too blurred. Hold the camera still, and tap the leg to focus."


def check_size(pixels: float) -> None:
    if pixels < FEWEST_PIXELS:
        raise Rejected(*TOO_SMALL)


def check_light(colours: np.ndarray) -> None:
    """Judged by the brightest parts, since dark skin in good light still has highlights."""
    if (np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2]) >= DARKEST).mean() < 0.02:
        raise Rejected(*TOO_DARK)


def sharpness(pixels: np.ndarray) -> float:
    """How much the strongest edges lose when blurred: 1 if they were already soft.

    Texture will not do, because healthy skin has little.
    """
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    strengths = []
    for sigma in (0.8, 2.5):
        smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
        steps = np.abs(smooth[1::2, :-1:2] - smooth[1::2, 1::2])
        steps += np.abs(smooth[:-1:2, 1::2] - smooth[1::2, 1::2])
        strengths.append(np.partition(steps, -(strongest := steps.size // 200 + 1), axis=None)[-strongest:].mean())
    return float(strengths[0] / max(strengths[1], 1e-3))


def check_focus(pixels: np.ndarray) -> None:
    if sharpness(pixels) < SOFTEST:
        raise Rejected(*TOO_BLURRED)


def typology_angle(colour: np.ndarray) -> float:
    """The individual typology angle of an sRGB colour, in degrees. Brown and dark skin lie below 10."""
    lightness, _, yellow = cv2.cvtColor((colour / 255).astype(np.float32).reshape(1, 1, 3), cv2.COLOR_RGB2Lab)[0, 0]
    return float(np.degrees(np.arctan2(lightness - 50, max(yellow, 8))))
