"""Colour normalisation."""

import cv2
import numpy as np

GREY = 150


def grey_world(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Scale each channel so that its mean over the mask is GREY, which removes cast and exposure."""
    means = np.array(cv2.mean(pixels, mask.view(np.uint8))[:3])
    return cv2.transform(pixels, np.diag(GREY / np.maximum(means, 1)))
