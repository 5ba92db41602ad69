"""Haralick's statistics of the symmetric grey-level co-occurrence matrix, for each box of a picture.

With p(i, j) the share of neighbouring pixels that have the levels i and j:

    contrast = sum p (i - j)^2        dissimilarity = sum p |i - j|        homogeneity = sum p / (1 + (i - j)^2)
    energy = sqrt(sum p^2)            correlation = cov(i, j) / var(i)     entropy = -sum p log p

On a flat patch homogeneity, energy and correlation are 1, and the rest are 0.
"""

from functools import cache

import numpy as np

from cvi_batch.jit import inlined, kernel

STATISTICS = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation", "entropy")
NAMES = [f"glcm_{name}" for name in STATISTICS]
ANGLES = (0, 45, 90, 135)  # to the neighbour: right, down and right, down, down and left
LEVELS = 64
_NEARNESS = 1 / (1 + np.arange(LEVELS) ** 2)


def glcm(grey: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(box, statistic), of one matrix of 64 levels that pools the four angles."""
    longest_side = int((boxes[:, 2:] - boxes[:, :2]).max())
    return _statistics(grey // (256 // LEVELS), boxes, _logs(2 * len(ANGLES) * longest_side**2))


def matrices(grey: np.ndarray, boxes: np.ndarray, levels: int) -> np.ndarray:
    """(box, angle, level, level): p itself, for each angle apart."""
    counts = np.zeros((len(boxes), levels, levels, len(ANGLES)), np.int32)
    _count_each(grey // (256 // levels), boxes, counts)
    symmetric = np.moveaxis(counts + counts.swapaxes(1, 2), 3, 1)
    return symmetric / symmetric.sum((2, 3), keepdims=True)


@cache
def _logs(count: int) -> np.ndarray:
    """The logarithm of every count that a box can give, since looking one up is far quicker."""
    return np.log(np.maximum(np.arange(count), 1))


@kernel
def _count_each(levels: np.ndarray, boxes: np.ndarray, counts: np.ndarray) -> None:
    for n, box in enumerate(boxes):
        _count(levels, box, counts[n])


@kernel
def _statistics(levels: np.ndarray, boxes: np.ndarray, logs: np.ndarray) -> np.ndarray:
    out = np.empty((len(boxes), len(STATISTICS)), np.float32)
    counts = np.zeros((LEVELS, LEVELS, len(ANGLES)), np.int32)
    for n, box in enumerate(boxes):
        low, high = _count(levels, box, counts)
        width, height = box[2] - box[0], box[3] - box[1]
        pairs = (width - 1) * height + width * (height - 1) + 2 * (width - 1) * (height - 1)
        out[n] = _drain(counts, low, high, pairs, logs)
    return out


@inlined
def _count(levels: np.ndarray, box: np.ndarray, counts: np.ndarray) -> tuple[int, int]:
    """Add a box's pairs to `counts`, by (level, level, angle). Returns the lowest and highest level in it.

    The angles are counted apart even to be pooled, since successive writes to one cell would wait for each other.
    """
    left, top, right, bottom = box
    low, high = LEVELS, 0
    for y in range(top, bottom - 1):
        row, below = levels[y, left:right], levels[y + 1, left:right]
        for x in range(len(row) - 1):
            here, east, south, south_east = row[x], row[x + 1], below[x], below[x + 1]
            low, high = min(low, here), max(high, here)
            counts[here, east, 0] += 1
            counts[here, south_east, 1] += 1
            counts[here, south, 2] += 1
            counts[east, south, 3] += 1
        low, high = min(low, row[-1]), max(high, row[-1])
        counts[row[-1], below[-1], 2] += 1
    last_row = levels[bottom - 1, left:right]
    for x in range(len(last_row) - 1):
        low, high = min(low, last_row[x]), max(high, last_row[x])
        counts[last_row[x], last_row[x + 1], 0] += 1
    return min(low, last_row[-1]), max(high, last_row[-1])


@inlined
def _drain(counts: np.ndarray, low: int, high: int, pairs: int, logs: np.ndarray) -> tuple[float, ...]:
    """The STATISTICS of all angles together. The counts are left at 0, for the next box."""
    each = 1 / pairs
    contrast = dissimilarity = homogeneity = energy = entropy = mean = square = 0.0
    for i in range(low, high + 1):
        for j in range(i, high + 1):  # the matrix is symmetric, so (i, j) stands for (j, i) too
            count = 0
            for angle in range(len(ANGLES)):
                count += counts[i, j, angle]
                counts[i, j, angle] = 0
                count += counts[j, i, angle]
                counts[j, i, angle] = 0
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
    return contrast, dissimilarity, homogeneity, np.sqrt(energy), correlation, entropy
