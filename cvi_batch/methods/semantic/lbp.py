"""Local binary patterns: the share of each of the ten rotation-invariant uniform codes, at two radii.

On a flat patch every neighbour ties with its centre, which gives code 8.
"""

import numpy as np

from cvi_batch.jit import exact_kernel, kernel

RADII = (1, 3)
NAMES = [f"lbp_r{radius}_{code}" for radius in RADII for code in range(10)]

_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(int)
# The code of each 8-bit pattern: how many neighbours are set if they form one arc, and otherwise 9.
_UNIFORM = np.where(np.abs(np.diff(_BITS)).sum(1) <= 2, _BITS.sum(1), 9).astype(np.uint8)


def lbp(grey: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(box, 20)"""
    padded = np.pad(grey, max(RADII)).astype(np.float64)
    angles = np.arange(8) * np.pi / 4
    circle = np.stack([-np.sin(angles), np.cos(angles)], axis=1)
    spans = _spans(boxes, len(grey))
    inner, outer = (_patterns(padded, max(RADII), np.round(radius * circle, 5), spans) for radius in RADII)
    return _shares(_pair(inner, outer, _UNIFORM, spans), boxes)


@kernel
def _spans(boxes: np.ndarray, height: int) -> np.ndarray:
    """For each row of pixels, the columns that any box covers."""
    spans = np.zeros((height, 2), np.int64)
    for left, top, right, bottom in boxes:
        for y in range(top, bottom):
            is_empty = spans[y, 1] == 0
            spans[y, 0] = left if is_empty else min(spans[y, 0], left)
            spans[y, 1] = max(spans[y, 1], right)
    return spans


@exact_kernel
def _patterns(padded: np.ndarray, margin: int, offsets: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """For each pixel, a bit for each of its eight neighbours at (down, right) `offsets` that is at least as bright.

    Ties are common on skin, so this interpolates in scikit-image's order of operations.
    """
    height, width = padded.shape[0] - 2 * margin, padded.shape[1] - 2 * margin
    patterns = np.zeros((height, width), np.uint8)
    across = np.empty((8, width))
    for k in range(8):
        across[k] = (np.arange(width) + offsets[k, 1]) % 1
    for y in range(height):
        start, count = spans[y, 0], spans[y, 1] - spans[y, 0]
        centre, out = padded[y + margin, margin + start :], patterns[y, start:]
        for k in range(8):
            row = int(np.floor(offsets[k, 0])) + y + margin
            column = int(np.floor(offsets[k, 1])) + margin + start
            upper = padded[row, column:]
            bit = np.uint8(1 << k)
            if k % 2 == 0:  # this neighbour lies on a whole pixel
                for x in range(count):
                    out[x] |= bit * (upper[x] >= centre[x])
                continue
            lower = padded[row + 1, column:]
            down, right = (y + offsets[k, 0]) % 1, across[k, start:]  # how far it lies past the upper left pixel
            for x in range(count):
                top = (1 - right[x]) * upper[x] + right[x] * upper[x + 1]
                bottom = (1 - right[x]) * lower[x] + right[x] * lower[x + 1]
                out[x] |= bit * ((1 - down) * top + down * bottom >= centre[x])
    return patterns


@kernel
def _pair(inner: np.ndarray, outer: np.ndarray, uniform: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Both codes in one number, so that a pixel is counted once."""
    codes = np.empty_like(inner)
    for y in range(inner.shape[0]):
        for x in range(np.uint64(spans[y, 0]), np.uint64(spans[y, 1])):
            codes[y, x] = 10 * uniform[inner[y, x]] + uniform[outer[y, x]]
    return codes


@kernel
def _shares(codes: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    shares = np.zeros((len(boxes), 20), np.float32)
    counts = np.empty(100, np.int32)
    for n, (left, top, right, bottom) in enumerate(boxes):
        counts[:] = 0
        for y in range(top, bottom):
            row = codes[y, left:right]
            for x in range(len(row)):
                counts[row[x]] += 1
        for inner in range(10):
            for outer in range(10):
                shares[n, inner] += counts[10 * inner + outer]
                shares[n, 10 + outer] += counts[10 * inner + outer]
        shares[n] /= (right - left) * (bottom - top)
    return shares
