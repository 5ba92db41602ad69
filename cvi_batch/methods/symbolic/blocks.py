"""The modality paper's 48 texture and grey-level features, for all 16 blocks of a 256 px square at once."""

from functools import cache

import cv2
import numpy as np

SIDE, BLOCK, LEVELS = 256, 64, 32
DIRECTIONS = {0: (0, 1), 45: (1, 1), 90: (1, 0), 135: (1, -1)}  # (down, right)
WAVELENGTHS, BOXES = (4, 8, 16), (2, 4, 8, 16, 32)
NAMES = {
    "cooccurrence": [
        f"co_{name}_{angle}" for angle in DIRECTIONS for name in ("energy", "entropy", "contrast", "homogeneity")
    ],
    "fractal": ["fractal_dimension"],
    "gabor": [
        f"gabor_{length}_{angle}_{name}"
        for length in WAVELENGTHS
        for angle in DIRECTIONS
        for name in ("mean", "spread")
    ],
    "statistics": ["mean", "median", "mode", "variance", "l2_norm", "skewness", "kurtosis"],
}


def _blocks(picture: np.ndarray) -> np.ndarray:
    return picture.reshape(4, BLOCK, 4, BLOCK).swapaxes(1, 2).reshape(16, BLOCK, BLOCK)


def _counts(codes: np.ndarray, bins: int) -> np.ndarray:
    return np.bincount((codes.reshape(16, -1) + bins * np.arange(16)[:, None]).ravel(), minlength=16 * bins).reshape(
        16, bins
    )


def cooccurrence(grey: np.ndarray) -> np.ndarray:
    """Of the symmetric matrix in each direction. A flat block has energy and homogeneity 1."""
    levels, columns = _blocks(grey // (256 // LEVELS)).astype(np.int16), []
    gap = np.subtract.outer(np.arange(LEVELS), np.arange(LEVELS)).ravel() ** 2
    for down, right in DIRECTIONS.values():
        first = levels[:, : BLOCK - down, max(-right, 0) : BLOCK - max(right, 0)]
        second = levels[:, down:, max(right, 0) : BLOCK - max(-right, 0)]
        counts = _counts(first * LEVELS + second, LEVELS**2).reshape(16, LEVELS, LEVELS)
        p = ((counts + counts.swapaxes(1, 2)).reshape(16, -1) / (2 * first[0].size)).astype(np.float32)
        columns += [np.sqrt((p * p).sum(1)), -(p * np.log(p + np.float32(1e-30))).sum(1), p @ gap, p @ (1 / (1 + gap))]
    return np.column_stack(columns)


def fractal(grey: np.ndarray) -> np.ndarray:
    """By differential box counting. A flat block has dimension 2."""
    low = high = _blocks(grey)
    counts = []
    for box in BOXES:
        low, high = (
            pick(pick(a[:, ::2, ::2], a[:, 1::2, ::2]), pick(a[:, ::2, 1::2], a[:, 1::2, 1::2]))
            for pick, a in ((np.minimum, low), (np.maximum, high))
        )
        height = box * 256 // BLOCK
        counts.append((high // height - low // height).sum((1, 2)) + low[0].size)
    return -np.polyfit(np.log(BOXES), np.log(counts), 1)[:1].T


@cache
def _gabor_taps(wavelength: int, angle: int) -> tuple[np.ndarray, np.ndarray]:
    """With a round envelope one octave wide, the filter is a row times a column."""
    sigma = wavelength * 3 / np.pi * np.sqrt(np.log(2) / 2)
    heading = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
    reach = int(np.ceil(3 * sigma * np.abs(heading).max()))
    x = np.arange(-reach, reach + 1)
    across, down = np.exp(-(x**2) / (2 * sigma**2) + 2j * np.pi * heading[:, None] * x / wavelength) / (
        np.sqrt(2 * np.pi) * sigma
    )
    return across.astype(np.complex64), down.astype(np.complex64)


def gabor(grey: np.ndarray) -> np.ndarray:
    """The mean and spread of each filter's magnitude."""
    picture, columns = grey.astype(np.float32), []

    def filtered(across: np.ndarray, down: np.ndarray) -> np.ndarray | float:
        if min(np.abs(across).max(), np.abs(down).max()) < 1e-9:
            return 0.0
        return cv2.sepFilter2D(picture, -1, across.copy(), down.copy(), borderType=cv2.BORDER_REFLECT)

    for across, down in (_gabor_taps(wavelength, angle) for wavelength in WAVELENGTHS for angle in DIRECTIONS):
        real = filtered(across.real, down.real) - filtered(across.imag, down.imag)
        imaginary = filtered(across.real, down.imag) + filtered(across.imag, down.real)
        magnitude = _blocks(np.sqrt(real * real + imaginary * imaginary)).reshape(16, -1)
        columns += [magnitude.mean(1), magnitude.std(1)]
    return np.column_stack(columns)


def statistics(grey: np.ndarray) -> np.ndarray:
    """Skewness and excess kurtosis are 0 on a flat block."""
    counts, values = _counts(_blocks(grey), 256), np.arange(256)
    p, below = counts / BLOCK**2, counts.cumsum(1)
    mean = p @ values
    offsets = values - mean[:, None]
    variance, third, fourth = ((p * offsets**power).sum(1) for power in (2, 3, 4))
    median = ((below < BLOCK**2 / 2).sum(1) + (below <= BLOCK**2 / 2).sum(1)) / 2
    spread = np.maximum(variance, 1e-12)
    shape = third / spread**1.5, (fourth / spread**2 - 3) * (variance > 0)
    return np.column_stack([mean, median, counts.argmax(1), variance, np.sqrt(counts @ values**2), *shape])


def block_features(grey: np.ndarray) -> np.ndarray:
    return np.hstack([family(grey) for family in (cooccurrence, fractal, gabor, statistics)])
