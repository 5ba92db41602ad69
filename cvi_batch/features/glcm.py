"""Haralick statistics of the symmetric grey-level co-occurrence matrix, pooled over four directions.

On a flat patch homogeneity, energy and correlation are 1, and the rest are 0.
"""

from functools import cache

import numpy as np

from cvi_batch.jit import kernel

LEVELS = 64
STATISTICS = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation", "entropy")
NAMES = [f"glcm_{name}" for name in STATISTICS]
_NEARNESS = 1 / (1 + np.arange(LEVELS) ** 2)


@cache
def _logs(count: int) -> np.ndarray:
    return np.log(np.maximum(np.arange(count), 1))


def glcm(grey: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    return _statistics(grey // (256 // LEVELS), boxes, _logs(8 * int((boxes[:, 2:] - boxes[:, :2]).max()) ** 2))


@kernel
def _statistics(levels: np.ndarray, boxes: np.ndarray, logs: np.ndarray) -> np.ndarray:
    out = np.empty((len(boxes), 6), np.float32)
    # A matrix per direction, since successive writes to one cell would wait for each other.
    counts = np.zeros((LEVELS, LEVELS, 4), np.int32)
    for n, (left, top, right, bottom) in enumerate(boxes):
        low, high = LEVELS, 0
        for y in range(top, bottom):
            row = levels[y, left:right]
            low, high = min(low, row[-1]), max(high, row[-1])
            if y + 1 == bottom:
                for x in range(len(row) - 1):
                    counts[row[x], row[x + 1], 0] += 1
                    low, high = min(low, row[x]), max(high, row[x])
                break
            below = levels[y + 1, left:right]
            for x in range(len(row) - 1):
                a, b, c, d = row[x], row[x + 1], below[x], below[x + 1]
                low, high = min(low, a), max(high, a)
                counts[a, b, 0] += 1
                counts[a, c, 1] += 1
                counts[a, d, 2] += 1
                counts[b, c, 3] += 1
            counts[row[-1], below[-1], 1] += 1
        across, down = right - left, bottom - top
        pairs = (across - 1) * down + across * (down - 1) + 2 * (across - 1) * (down - 1)
        each = 1 / pairs
        contrast = dissimilarity = homogeneity = energy = entropy = mean = square = 0.0
        for i in range(low, high + 1):
            for j in range(i, high + 1):
                count = 0
                for direction in range(4):
                    count += counts[i, j, direction]
                    counts[i, j, direction] = 0
                    count += counts[j, i, direction]
                    counts[j, i, direction] = 0
                if count:
                    share = count * each
                    cell = share if i == j else share / 2
                    contrast += share * (j - i) ** 2
                    dissimilarity += share * (j - i)
                    homogeneity += share * _NEARNESS[j - i]
                    energy += share * cell
                    entropy -= share * (logs[count] - logs[pairs if i == j else 2 * pairs])
                    mean += share * (i + j) / 2
                    square += share * (i * i + j * j) / 2
        correlation = 1 - contrast / (2 * (square - mean**2)) if high > low else 1.0
        out[n] = contrast, dissimilarity, homogeneity, np.sqrt(energy), correlation, entropy
    return out
