"""The mean absolute gradient, across and along the leg, in three frequency bands of luma and of red chroma.

A varicose vein is a bump some 5 to 20 px wide, which pixel-level texture misses. All are 0 on a flat picture.
"""

import cv2
import numpy as np

from cvi_batch.jit import kernel

SIGMAS = (1.4, 2.6, 4.0)  # successive blurs, at half resolution
NAMES = [
    f"gradient_{channel}_{band}_{axis}"
    for channel in ("y", "cr")
    for band in ("fine", "middle", "coarse")
    for axis in ("across", "along")
]


def gradient(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    means, halved = [], boxes // 2
    for channel in cv2.split(cv2.cvtColor(cv2.pyrDown(pixels), cv2.COLOR_RGB2YCrCb))[:2]:
        finer = channel.astype(np.float32)
        for sigma in SIGMAS:
            coarser = cv2.GaussianBlur(finer, (2 * round(2.5 * sigma) + 1,) * 2, sigma)
            means.append(_steps(finer - coarser, halved))
            finer = coarser
    return np.hstack(means)


@kernel
def _steps(band: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The mean step to the right and downwards, from each pixel of a box but its last row and column."""
    out = np.empty((len(boxes), 2), np.float32)
    for n, (left, top, right, bottom) in enumerate(boxes):
        across = along = np.float32(0)
        for y in range(top, bottom - 1):
            row, below = band[y, left:right], band[y + 1, left:right]
            for x in range(len(row) - 1):
                across += abs(row[x + 1] - row[x])
                along += abs(below[x] - row[x])
        count = (right - left - 1) * (bottom - top - 1)
        out[n] = across / count, along / count
    return out
