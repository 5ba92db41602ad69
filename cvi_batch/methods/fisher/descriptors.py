"""Local descriptors at given (x, y) points of a grey picture: DAISY, LIOP and raw intensity.

Each is scaled to length 1. Points must lie at least half of the descriptor's SIDE inside the picture.
"""

from functools import cache
from itertools import combinations, permutations

import cv2
import numpy as np

from cvi_batch.jit import exact_kernel

DAISY_SIDE, LIOP_SIDE, INTENSITY_SIDE = 31, 41, 25


def unit(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)


def daisy(grey: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Eight orientations, at the centre and at eight places on each of three rings: 200 values, as scikit-image's."""
    grey = grey.astype(np.float32)
    dx, dy = np.diff(grey, axis=1, append=grey[:, -1:]), np.diff(grey, axis=0, append=grey[-1:])
    magnitude = np.sqrt(dx * dx + dy * dy)
    dx, dy = (d * np.float32(8 / np.pi) / np.maximum(magnitude, 1e-12) for d in (dx, dy))
    angles = np.arange(8) * np.pi / 4
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    out = np.empty((len(points), 25, 8), np.float32)
    for k, (cosine, sine) in enumerate(-circle.astype(np.float32)):
        plane = magnitude * np.exp(cosine * dx + sine * dy)
        for ring in (1, 2, 3):
            smooth = cv2.GaussianBlur(plane, (20 * ring + 1,) * 2, 2.5 * ring, borderType=cv2.BORDER_REFLECT)
            x, y = (points[:, None] + np.rint(5 * ring * circle).astype(int)).T
            out[:, 8 * ring - 7 : 8 * ring + 1, k] = smooth[y, x].T
            if ring == 1:
                out[:, 0, k] = smooth[points[:, 1], points[:, 0]]
    return unit(out.reshape(len(points), 200))


def intensity(grey: np.ndarray, points: np.ndarray) -> np.ndarray:
    """8 x 8 means of 3 px cells. It is not scaled, since brightness is what the other descriptors lack."""
    offsets = 3 * np.arange(8) - 10
    x, y = points.T[..., None, None]
    return cv2.blur(grey.astype(np.float32), (3, 3))[y + offsets[:, None], x + offsets].reshape(len(points), 64) / (
        8 * 255
    )


def _orders() -> np.ndarray:
    """From the outcomes of comparing each pair of neighbours, to their order's place in the dictionary of orders."""
    table = np.zeros(2 ** len(PAIRS), int)
    for place, order in enumerate(permutations(range(4))):
        table[sum((order.index(j) > order.index(k)) << bit for bit, (j, k) in enumerate(PAIRS))] = place
    return table


PAIRS = tuple(combinations(range(4), 2))
ORDERS = _orders()


@cache
def _liop_layout() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The disc's pixels, and for each of their four neighbours its top-left pixel and its bilinear shares."""
    y, x = np.indices((LIOP_SIDE, LIOP_SIDE)).reshape(2, -1) - LIOP_SIDE // 2
    disc = np.column_stack([x, y])[x * x + y * y <= int((LIOP_SIDE // 2 - 6 + 0.6) ** 2)]
    angles = np.arctan2(disc[:, 1], disc[:, 0])[:, None] + np.arange(4) * np.pi / 2
    neighbours = disc[:, None] + 6 * np.stack([np.cos(angles), np.sin(angles)], axis=2)
    corners = np.minimum(np.floor(neighbours), LIOP_SIDE // 2 - 1).clip(-(LIOP_SIDE // 2))
    return disc, corners.astype(int), (neighbours - corners).astype(np.float32)


def liop(grey: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each sixth of the disc by intensity, a histogram of the 24 orders of four neighbours: 144 values."""
    disc, corners, shares = _liop_layout()
    grey, strides = grey.astype(np.float32), np.array([1, grey.shape[1]])
    centres = points @ strides
    values = grey.ravel()[centres[:, None] + disc @ strides]
    return unit(_patterns(grey.ravel(), grey.shape[1], centres, values, np.argsort(values), corners @ strides, shares))


@exact_kernel
def _patterns(
    flat: np.ndarray,
    width: int,
    centres: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    corners: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    size = order.shape[1]
    out, around = np.zeros((len(centres), 144), np.float32), np.empty((4, size), np.float32)
    outcomes, weights = np.empty(size, np.uint32), np.empty(size, np.uint32)
    sixths = 24 * np.minimum(np.arange(size) // (size // 6), 5)
    for n, centre in enumerate(centres):
        threshold = np.float32(5 / 255) * (values[n, order[n, -1]] - values[n, order[n, 0]])
        for pixel in range(size):
            for k in range(4):
                place, right, down = centre + corners[pixel, k], shares[pixel, k, 0], shares[pixel, k, 1]
                a, b = flat[np.uint64(place)], flat[np.uint64(place + 1)]  # unsigned: no test for a negative index
                c, d = flat[np.uint64(place + width)], flat[np.uint64(place + width + 1)]
                top = a + right * (b - a)
                around[k, pixel] = top + down * (c + right * (d - c) - top)
        outcomes[:] = weights[:] = 0
        for bit, (j, k) in enumerate(PAIRS):
            for pixel in range(size):
                step = around[j, pixel] - around[k, pixel]
                outcomes[pixel] |= (step > 0) << bit
                weights[pixel] += abs(step) > threshold
        for rank, pixel in enumerate(order[n]):
            out[n, sixths[rank] + ORDERS[outcomes[pixel]]] += weights[pixel]
    return out
