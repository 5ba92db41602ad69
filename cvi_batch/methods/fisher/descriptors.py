"""Local descriptors at given (x, y) points of a grey picture: SIFT, DAISY, LIOP and raw intensity.

Points must lie at least half of the descriptor's side inside the picture.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations, permutations
from typing import NamedTuple

import cv2
import numpy as np

from cvi_batch.features import sift
from cvi_batch.jit import exact_kernel
from cvi_batch.learning.projection import unit

LIOP_SIDE, LIOP_RADIUS = 41, 6  # px, of its patch, and from each pixel to its four neighbours
PAIRS = tuple(combinations(range(4), 2))  # of those neighbours


def daisy(grey: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Eight orientations, at the centre and at eight places on each of three rings: 200 values, as scikit-image's."""
    grey = grey.astype(np.float32)
    dx = np.diff(grey, axis=1, append=grey[:, -1:])
    dy = np.diff(grey, axis=0, append=grey[-1:])
    magnitude = np.sqrt(dx * dx + dy * dy)
    # A gradient counts towards an orientation by exp(8 / pi * the cosine between them).
    dx, dy = (d * np.float32(8 / np.pi) / np.maximum(magnitude, 1e-12) for d in (dx, dy))
    angles = np.arange(8) * np.pi / 4
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    out = np.empty((len(points), 25, 8), np.float32)
    for orientation, (cosine, sine) in enumerate(-circle.astype(np.float32)):
        plane = magnitude * np.exp(cosine * dx + sine * dy)
        for ring in (1, 2, 3):  # 5 px apart, and each more blurred than the last
            smooth = cv2.GaussianBlur(plane, (20 * ring + 1,) * 2, 2.5 * ring, borderType=cv2.BORDER_REFLECT)
            x, y = (points[:, None] + np.rint(5 * ring * circle).astype(int)).T
            first = 1 + 8 * (ring - 1)
            out[:, first : first + 8, orientation] = smooth[y, x].T
            if ring == 1:
                out[:, 0, orientation] = smooth[points[:, 1], points[:, 0]]
    return unit(out.reshape(len(points), 200))


def intensity(grey: np.ndarray, points: np.ndarray) -> np.ndarray:
    """8 x 8 means of 3 px cells. Its length is 1 only on white, since brightness is what the other descriptors lack."""
    offsets = 3 * np.arange(8) - 10
    x, y = points.T[..., None, None]
    means = cv2.blur(grey.astype(np.float32), (3, 3))[y + offsets[:, None], x + offsets]
    return means.reshape(len(points), 64) / (8 * 255)


def _orders() -> np.ndarray:
    """From the outcomes of comparing each pair of neighbours, to their order's place in the dictionary of orders."""
    table = np.zeros(2 ** len(PAIRS), int)
    for place, order in enumerate(permutations(range(4))):
        outcomes = sum((order.index(j) > order.index(k)) << bit for bit, (j, k) in enumerate(PAIRS))
        table[outcomes] = place
    return table


ORDERS = _orders()


@cache
def _liop_layout() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The disc's pixels, and for each of their four neighbours its top-left pixel and its bilinear shares."""
    reach = LIOP_SIDE // 2
    y, x = np.indices((LIOP_SIDE, LIOP_SIDE)).reshape(2, -1) - reach
    disc = np.column_stack([x, y])[x * x + y * y <= int((reach - LIOP_RADIUS + 0.6) ** 2)]  # as VLFeat draws it
    angles = np.arctan2(disc[:, 1], disc[:, 0])[:, None] + np.arange(4) * np.pi / 2
    neighbours = disc[:, None] + LIOP_RADIUS * np.stack([np.cos(angles), np.sin(angles)], axis=2)
    corners = np.floor(neighbours).clip(-reach, reach - 1)
    return disc, corners.astype(int), (neighbours - corners).astype(np.float32)


def liop(grey: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each sixth of the disc by intensity, a histogram of the 24 orders of four neighbours: 144 values."""
    disc, corners, shares = _liop_layout()
    flat, width = grey.astype(np.float32).ravel(), grey.shape[1]
    strides = np.array([1, width])  # from (x, y) to a place in `flat`
    centres = points @ strides
    values = flat[centres[:, None] + disc @ strides]
    return unit(_patterns(flat, width, centres, values, np.argsort(values), corners @ strides, shares))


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
    """Each pixel votes for its neighbours' order, once for each pair of them that clearly differs."""
    size = order.shape[1]
    out = np.zeros((len(centres), 144), np.float32)
    around = np.empty((4, size), np.float32)  # each pixel's neighbours
    outcomes = np.empty(size, np.uint32)
    weights = np.empty(size, np.uint32)
    sixths = 24 * np.minimum(np.arange(size) // (size // 6), 5)
    for n, centre in enumerate(centres):
        threshold = np.float32(5 / 255) * (values[n, order[n, -1]] - values[n, order[n, 0]])
        for pixel in range(size):
            for k in range(4):
                place = centre + corners[pixel, k]
                right, down = shares[pixel, k, 0], shares[pixel, k, 1]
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


class Descriptor(NamedTuple):
    compute: Callable[[np.ndarray, np.ndarray], np.ndarray]
    side: int  # of its patch, in px
    length: int


DESCRIPTORS = {
    "sift": Descriptor(sift.descriptors, side=25, length=128),
    "daisy": Descriptor(daisy, side=31, length=200),
    "liop": Descriptor(liop, side=LIOP_SIDE, length=144),
    "intensity": Descriptor(intensity, side=25, length=64),
}
