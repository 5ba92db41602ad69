"""Dense SIFT: per orientation, the mean and variance over all cells of a patch's descriptors.

The descriptors are OpenCV's, upright, on a 5 px lattice. Upright descriptors are separable, so
neighbours share nearly all of their work. All values are 0 where the picture is flat.
"""

from math import ceil

import cv2
import numpy as np

from cvi_batch.jit import exact_kernel, inlined, kernel

STEP = 5  # px between descriptors, and the side of each of their 4 x 4 cells
NAMES = [f"sift_{statistic}_{45 * k}" for statistic in ("mean", "variance") for k in range(8)]

REACH = 12  # px from a descriptor's centre to the last pixel with any weight
WINDOW = 2 * REACH + 1
MARGIN = REACH - STEP // 2  # px by which the outermost descriptors reach past the picture
TAPS = 2 * STEP  # px that each cell gathers from, along each axis
# (cell, tap): a triangle over each cell, under a Gaussian over the whole descriptor.
_OFFSETS = (np.arange(4)[:, None] * STEP + np.arange(TAPS) - REACH) / STEP
_WEIGHTS = ((1 - np.abs(_OFFSETS + 1.5 - np.arange(4)[:, None])) * np.exp(-(_OFFSETS**2) / 8)).astype(np.float32)
# OpenCV's polynomial for the arctangent, in eighths of a turn.
_A1, _A3, _A5, _A7 = (np.array([0.99978784, -0.32580840, 0.15557865, -0.04432656]) * 4 / np.pi).astype(np.float32)


def _gradients(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), np.sqrt(1.6**2 - 0.5**2))
    return _polar(smooth)


@kernel
def _polar(smooth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each inner pixel's gradient, as a length and an angle in eighths of a turn."""
    magnitude = np.empty((smooth.shape[0] - 2, smooth.shape[1] - 2), np.float32)
    angle = np.empty_like(magnitude)
    zero = np.float32(0)  # a plain number would turn the arithmetic into 64 bits
    for y in range(len(angle)):
        above, row, below = smooth[y, 1:], smooth[y + 1], smooth[y + 2, 1:]
        lengths, turns = magnitude[y], angle[y]
        for x in range(len(turns)):
            dx, dy = row[x + 2] - row[x], above[x] - below[x]
            ratio = min(abs(dx), abs(dy)) / (max(abs(dx), abs(dy)) + np.float32(2.2e-16))
            square = ratio * ratio
            turn = ratio * (_A1 + square * (_A3 + square * (_A5 + square * _A7)))
            turn = turn if abs(dx) >= abs(dy) else np.float32(2) - turn
            turn = np.float32(4) - turn if dx < zero else turn
            lengths[x] = np.sqrt(dx * dx + dy * dy)
            turns[x] = np.float32(8) - turn if dy < zero else turn
    return magnitude, angle


def sift(grey: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Boxes must lie on multiples of STEP."""
    cells = boxes // STEP
    wanted = np.zeros([side // STEP for side in grey.shape], bool)
    _mark(wanted, cells)
    return _pool(_moments(*_gradients(grey), wanted, _WEIGHTS, False), cells)


def descriptors(grey: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The descriptors themselves, of length about 1, at (x, y) points in the middle of the lattice's cells."""
    columns, rows = (points // STEP).T
    wanted = np.zeros([ceil(side / STEP) for side in grey.shape], bool)
    wanted[rows, columns] = True
    found = _moments(*_gradients(grey), wanted, _WEIGHTS, True)[rows, columns]
    return found.reshape(-1, 4, 4, 8).swapaxes(1, 2).reshape(-1, 128) / 512


@kernel
def _mark(wanted: np.ndarray, boxes: np.ndarray) -> None:
    for left, top, right, bottom in boxes:
        wanted[top:bottom, left:right] = True


@kernel
def _pool(moments: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Each box's means and variances, from the sums and sums of squares of the descriptors in it."""
    out = np.empty((len(boxes), 16), np.float32)
    sums = np.empty(16)
    for n, (left, top, right, bottom) in enumerate(boxes):
        sums[:] = 0
        for y in range(top, bottom):
            for x in range(left, right):
                for k in range(16):
                    sums[k] += moments[y, x, k]
        sums /= 16 * (right - left) * (bottom - top)
        for k in range(8):
            out[n, k], out[n, 8 + k] = sums[k], sums[8 + k] - sums[k] ** 2
    return out


@kernel
def _moments(
    magnitude: np.ndarray, angle: np.ndarray, wanted: np.ndarray, weights: np.ndarray, raw: bool
) -> np.ndarray:
    """Per wanted descriptor and orientation, the sum and the sum of squares over its cells. Or, `raw`, itself.

    It goes down the lattice a row at a time, and keeps only the WINDOW rows of pixels that the row reaches.
    """
    rows, columns = wanted.shape
    length = 8 * (columns * STEP + 2 * MARGIN)
    ring = np.zeros((WINDOW, length), np.float32)  # pixel row y is at y % WINDOW, with 8 orientations for each pixel
    strip = np.empty(length, np.float32)
    by_column = np.empty((length // 8, 32), np.float32)  # each pixel column's sums, for 4 cells down
    descriptor = np.empty(128, np.float32)
    moments = np.zeros((rows, columns, 128 if raw else 16), np.float32)
    extents = _extents(wanted)
    filled = 0
    for row in range(rows):
        places = np.flatnonzero(wanted[row])
        if not len(places):
            continue
        for y in range(max(filled, row * STEP), row * STEP + WINDOW):
            _fill(ring[y % WINDOW], y, magnitude, angle, extents)
        filled = row * STEP + WINDOW
        _sum_down(ring, row, places[0] * STEP, places[-1] * STEP + WINDOW, weights, strip, by_column)
        for column in places:
            _sum_across(by_column, int(column), weights, descriptor)
            _normalise(descriptor)
            if raw:
                moments[row, column] = descriptor
                continue
            for k in range(8):
                total = square = np.float32(0)
                for cell in range(16):
                    total += descriptor[8 * cell + k]
                    square += descriptor[8 * cell + k] ** 2
                moments[row, column, k] = total
                moments[row, column, 8 + k] = square
    return moments


@kernel
def _extents(wanted: np.ndarray) -> np.ndarray:
    """The first and last wanted column of each row. A row with none has them the wrong way round."""
    extents = np.zeros((len(wanted), 2), np.int64)
    for row in range(len(wanted)):
        places = np.flatnonzero(wanted[row])
        extents[row] = (places[0], places[-1]) if len(places) else (wanted.shape[1], 0)
    return extents


@inlined
def _fill(plane: np.ndarray, y: int, magnitude: np.ndarray, angle: np.ndarray, extents: np.ndarray) -> None:
    """One row of the ring, as far as any wanted descriptor reaches into it."""
    plane[:] = 0
    source = y - MARGIN - 1  # gradients start one pixel in
    if 0 <= source < len(angle):
        reaching = extents[max(y // STEP - 4, 0) : y // STEP + 1]
        low = max(reaching[:, 0].min() * STEP - MARGIN - 1, 0)
        high = reaching[:, 1].max() * STEP + REACH + 2
        _split(magnitude[source, low:high], angle[source, low:high], plane[8 * (MARGIN + 1 + low) :])


@inlined
def _sum_down(
    ring: np.ndarray, row: int, start: int, stop: int, weights: np.ndarray, spare: np.ndarray, by_column: np.ndarray
) -> None:
    """For the pixel columns from `start` to `stop`, the weighted sum of each cell's ten rows of pixels."""
    flat, length = ring.ravel(), ring.shape[1]
    strip = spare[: 8 * (stop - start)]
    for cell in range(4):
        # The ring is a whole number of cells long, so it never wraps within five rows.
        upper = flat[(row + cell) * STEP % WINDOW * length + 8 * start :]
        lower = flat[(row + cell + 1) * STEP % WINDOW * length + 8 * start :]
        # The ten terms are written out, since a loop over them would keep this one from being vectorised.
        a, b, c, d, e = upper, upper[length:], upper[2 * length :], upper[3 * length :], upper[4 * length :]
        f, g, h, j, m = lower, lower[length:], lower[2 * length :], lower[3 * length :], lower[4 * length :]
        w = weights[cell]
        for i in range(len(strip)):
            strip[i] = (w[0] * a[i] + w[1] * b[i] + w[2] * c[i] + w[3] * d[i] + w[4] * e[i]) + (
                w[5] * f[i] + w[6] * g[i] + w[7] * h[i] + w[8] * j[i] + w[9] * m[i]
            )
        for x in range(stop - start):
            for k in range(8):
                by_column[start + x, 8 * cell + k] = strip[8 * x + k]


@inlined
def _sum_across(by_column: np.ndarray, column: int, weights: np.ndarray, descriptor: np.ndarray) -> None:
    """The same for each cell's ten columns, which gives the descriptor."""
    for cell in range(4):
        taps = by_column[(column + cell) * STEP :]
        for i in range(32):
            value = np.float32(0)
            for tap in range(TAPS):
                value += weights[cell, tap] * taps[tap, i]
            descriptor[32 * cell + i] = value


@exact_kernel
def _split(magnitude: np.ndarray, angle: np.ndarray, plane: np.ndarray) -> None:
    """Share each gradient between its two nearest orientations."""
    for x in range(len(angle)):
        place = angle[x]
        lower = int(place)
        upper_share = magnitude[x] * (place - np.float32(lower))
        plane[np.uint64(8 * x + (lower & 7))] = magnitude[x] - upper_share
        plane[np.uint64(8 * x + ((lower + 1) & 7))] = upper_share


@inlined
def _normalise(descriptor: np.ndarray) -> None:
    """Lowe's clipping at 0.2, then OpenCV's rounding to bytes."""
    square = np.float32(0)
    for i in range(128):
        square += descriptor[i] ** 2
    limit = np.float32(0.2) * np.sqrt(square)
    square = np.float32(0)
    for i in range(128):
        descriptor[i] = min(descriptor[i], limit)
        square += descriptor[i] ** 2
    gain = np.float32(512) / max(np.sqrt(square), np.float32(1.2e-7))
    for i in range(128):
        descriptor[i] = min(np.rint(descriptor[i] * gain), np.float32(255))
