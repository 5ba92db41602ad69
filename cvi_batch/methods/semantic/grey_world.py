"""Colour normalisation."""

import cv2
import numpy as np

GREY = 150


def grey_world(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Scale each channel so that its mean over the mask is GREY, which removes cast and exposure."""
    sums = cv2.sumElems(cv2.copyTo(pixels, mask.view(np.uint8)))  # quicker than a masked mean
    means = np.array(sums[:3]) / max(np.count_nonzero(mask), 1)
    return cv2.transform(pixels, np.diag(GREY / np.maximum(means, 1)))
