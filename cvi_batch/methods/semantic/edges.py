"""The MPEG-7 edge histogram over 2 x 2 blocks, and the mean Sobel gradient. All are 0 on a flat patch."""

import cv2
import numpy as np

from cvi_batch.jit import exact_kernel, kernel

NAMES = [f"edge_{kind}" for kind in ("vertical", "horizontal", "45", "135", "undirected")] + ["gradient_mean"]
THRESHOLD = 11


def edges(grey: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    return _accumulate(_kinds(grey), _magnitude(*cv2.spatialGradient(grey)), boxes)


@exact_kernel
def _magnitude(dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """The last digit of `cv2.magnitude` depends on where its arrays lie in memory."""
    return np.sqrt(dx * np.float32(1) * dx + dy * np.float32(1) * dy)


@kernel
def _kinds(grey: np.ndarray) -> np.ndarray:
    """The strongest response of the block at each pixel, or 5 for none. Squares keep it in integers."""
    kinds = np.full(grey.shape, 5, np.uint8)
    for y in range(grey.shape[0] - 1):
        upper, lower = grey[y], grey[y + 1]
        out = kinds[y]
        for x in range(grey.shape[1] - 1):
            a, b = np.int32(upper[x]), np.int32(upper[x + 1])
            c, d = np.int32(lower[x]), np.int32(lower[x + 1])
            vertical, horizontal = np.int32((a - b + c - d) ** 2), np.int32((a + b - c - d) ** 2)
            rising, falling = np.int32(2 * (a - d) ** 2), np.int32(2 * (b - c) ** 2)
            undirected = np.int32(4 * (a - b - c + d) ** 2)
            best = max(vertical, horizontal, rising, falling, undirected)
            # The first of a tie wins. Written without branches, the loop is vectorised.
            kind = 3 if falling == best else 4
            kind = 2 if rising == best else kind
            kind = 1 if horizontal == best else kind
            kind = 0 if vertical == best else kind
            out[x] = kind if best >= THRESHOLD**2 else 5
    return kinds


@kernel
def _accumulate(kinds: np.ndarray, magnitude: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The share of each box's blocks that each kind of edge wins, then its mean gradient."""
    out = np.zeros((len(boxes), 6), np.float32)
    for n, (left, top, right, bottom) in enumerate(boxes):
        across, down = (right - left) // 2, (bottom - top) // 2
        wins = 0  # five counters of twelve bits in one word, which needs no branch and no memory
        for y in range(down):
            row = kinds[top + 2 * y, left:right]
            for x in range(across):
                wins += 1 << (12 * row[2 * x])
        for kind in range(5):
            out[n, kind] = (wins >> (12 * kind) & 4095) / (across * down)
        total = np.float32(0)
        for y in range(top, bottom):
            row = magnitude[y, left:right]
            for x in range(len(row)):
                total += row[x]
        out[n, 5] = total / ((right - left) * (bottom - top))
    return out
