"""Mean, median and variance of each channel of RGB and YCbCr."""

import cv2
import numpy as np

from cvi_batch.jit import kernel

CHANNELS = ("r", "g", "b", "y", "cr", "cb")
NAMES = [f"{channel}_{statistic}" for channel in CHANNELS for statistic in ("mean", "median", "variance")]


def colour(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    flat = pixels.shape[0], -1
    return _statistics(pixels.reshape(flat), cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb).reshape(flat), boxes)


@kernel
def _statistics(rgb: np.ndarray, ycc: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    out = np.empty((len(boxes), 18), np.float32)
    counts = np.empty((6, 256), np.int32)
    for n, (left, top, right, bottom) in enumerate(boxes):
        counts[:] = 0
        for y in range(top, bottom):
            first, second = rgb[y, 3 * left : 3 * right], ycc[y, 3 * left : 3 * right]
            for x in range(right - left):
                for c in range(3):
                    counts[c, first[3 * x + c]] += 1
                    counts[3 + c, second[3 * x + c]] += 1
        area = (right - left) * (bottom - top)
        for c in range(6):
            histogram = counts[c]
            narrow_total = narrow_square = np.int32(0)  # 32 bits hold patches of up to 180 px, and vectorise better
            for level in range(256):
                narrow_total = np.int32(narrow_total + histogram[level] * level)
                narrow_square = np.int32(narrow_square + histogram[level] * level * level)
            total, square = np.int64(narrow_total), np.int64(narrow_square)
            out[n, 3 * c] = total / area
            out[n, 3 * c + 1] = _median(histogram, area, int(total // area))
            out[n, 3 * c + 2] = (square * area - total * total) / (area * area)
    return out


@kernel
def _median(histogram: np.ndarray, count: int, level: int) -> float:
    """Walks from `level`, a guess, to the middle two values."""
    seen = 0  # how many values are at or below `level`
    for lower in range(level + 1):
        seen += histogram[lower]
    while seen - histogram[level] > (count - 1) // 2:
        seen -= histogram[level]
        level -= 1
    total = 0
    for rank in ((count - 1) // 2, count // 2):
        while seen <= rank:
            level += 1
            seen += histogram[level]
        total += level
    return total / 2
