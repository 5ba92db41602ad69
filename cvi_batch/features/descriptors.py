"""Local descriptors at given (x, y) points of a grey picture: DAISY, LIOP and raw intensity.

Each is scaled to length 1. Points must lie at least half of the descriptor's SIDE inside the picture.
"""

from functools import cache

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
    out = np.zeros((len(centres), 144), np.float32)
    around, by_rank = np.empty(4, np.float32), np.empty(4, np.int64)
    for n, centre in enumerate(centres):
        threshold = np.float32(5 / 255) * (values[n, order[n, -1]] - values[n, order[n, 0]])
        for rank, pixel in enumerate(order[n]):
            for k in range(4):
                place, right, down = centre + corners[pixel, k], shares[pixel, k, 0], shares[pixel, k, 1]
                top = flat[place] + right * (flat[place + 1] - flat[place])
                around[k] = top + down * (
                    flat[place + width] + right * (flat[place + width + 1] - flat[place + width]) - top
                )
            weight = pattern = 0
            for k in range(4):
                below = 0
                for j in range(4):
                    below += (around[j] < around[k]) | ((around[j] == around[k]) & (j < k))
                    weight += around[k] - around[j] > threshold
                by_rank[below] = k
            for k in range(3):  # the order's place in the dictionary of all orders
                pattern *= 4 - k
                for j in range(k + 1, 4):
                    pattern += by_rank[j] < by_rank[k]
            out[n, 24 * min(rank // (order.shape[1] // 6), 5) + pattern] += weight
    return out
