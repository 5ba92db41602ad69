"""The modality paper's 48 texture and grey-level features, for all 16 blocks of a 256 px square at once."""

from functools import cache
from itertools import product

import cv2
import numpy as np

from cvi_batch.features import glcm
from cvi_batch.imaging.grid import Grid

SIDE, BLOCK, LEVELS = 256, 64, 32
GRID = Grid(SIDE, SIDE, BLOCK)
COUNT = len(GRID)
HARALICK = ("energy", "entropy", "contrast", "homogeneity")
WAVELENGTHS, BOXES = (4, 8, 16), (2, 4, 8, 16, 32)  # px
NAMES = {
    "cooccurrence": [f"co_{name}_{angle}" for angle in glcm.ANGLES for name in HARALICK],
    "fractal": ["fractal_dimension"],
    "gabor": [
        f"gabor_{length}_{angle}_{name}"
        for length in WAVELENGTHS
        for angle in glcm.ANGLES
        for name in ("mean", "spread")
    ],
    "statistics": ["mean", "median", "mode", "variance", "l2_norm", "skewness", "kurtosis"],
}


def _blocks(picture: np.ndarray) -> np.ndarray:
    rows, columns = GRID.shape
    return picture.reshape(rows, BLOCK, columns, BLOCK).swapaxes(1, 2).reshape(COUNT, BLOCK, BLOCK)


def cooccurrence(grey: np.ndarray) -> np.ndarray:
    """Four of `glcm`'s statistics, for each angle.

    Its kernel would give them to another last digit. CLARA meets exact ties, so that would be enough to change a model.
    """
    p = glcm.matrices(grey, GRID.boxes, LEVELS).astype(np.float32, order="C").reshape(COUNT * len(glcm.ANGLES), -1)
    squared_gap = np.subtract.outer(np.arange(LEVELS), np.arange(LEVELS)).ravel() ** 2
    energy = np.sqrt((p * p).sum(1))
    entropy = -(p * np.log(p + np.float32(1e-30))).sum(1)
    return np.column_stack([energy, entropy, p @ squared_gap, p @ (1 / (1 + squared_gap))]).reshape(COUNT, -1)


def fractal(grey: np.ndarray) -> np.ndarray:
    """By differential box counting: how fast more cubes are needed to hold the grey surface, as they shrink.

    A flat block has dimension 2.
    """
    low = high = _blocks(grey)
    counts = []
    for box in BOXES:
        low, high = _halved(low, np.minimum), _halved(high, np.maximum)
        height = box * 256 // BLOCK
        counts.append((high // height - low // height).sum((1, 2)) + low[0].size)
    slopes = np.polyfit(np.log(BOXES), np.log(counts), 1)[0]
    return -slopes[:, None]


def _halved(blocks: np.ndarray, pick: np.ufunc) -> np.ndarray:
    """One value from each 2 x 2."""
    rows = pick(blocks[:, 0::2], blocks[:, 1::2])
    return pick(rows[:, :, 0::2], rows[:, :, 1::2])


@cache
def _gabor_taps(wavelength: int, angle: int) -> tuple[np.ndarray, np.ndarray]:
    """With a round envelope one octave wide, the filter is a row times a column."""
    sigma = wavelength * 3 / np.pi * np.sqrt(np.log(2) / 2)
    heading = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
    reach = int(np.ceil(3 * sigma * np.abs(heading).max()))
    x = np.arange(-reach, reach + 1)
    phases = 2j * np.pi * heading[:, None] * x / wavelength
    across, down = np.exp(-(x**2) / (2 * sigma**2) + phases) / (np.sqrt(2 * np.pi) * sigma)
    return across.astype(np.complex64), down.astype(np.complex64)


def gabor(grey: np.ndarray) -> np.ndarray:
    """The mean and spread of each filter's magnitude."""
    picture = grey.astype(np.float32)

    def filtered(across: np.ndarray, down: np.ndarray) -> np.ndarray | float:
        if min(np.abs(across).max(), np.abs(down).max()) < 1e-9:  # a wave along one axis has no imaginary part across
            return 0.0
        return cv2.sepFilter2D(picture, -1, across.copy(), down.copy(), borderType=cv2.BORDER_REFLECT)

    columns = []
    for wavelength, angle in product(WAVELENGTHS, glcm.ANGLES):
        across, down = _gabor_taps(wavelength, angle)
        real = filtered(across.real, down.real) - filtered(across.imag, down.imag)
        imaginary = filtered(across.real, down.imag) + filtered(across.imag, down.real)
        magnitude = _blocks(np.sqrt(real * real + imaginary * imaginary)).reshape(COUNT, -1)
        columns += [magnitude.mean(1), magnitude.std(1)]
    return np.column_stack(columns)


def statistics(grey: np.ndarray) -> np.ndarray:
    """Skewness and excess kurtosis are 0 on a flat block."""
    values = np.arange(256)
    counts = np.array([np.bincount(block.ravel(), minlength=256) for block in _blocks(grey)])
    p = counts / BLOCK**2
    mean = p @ values
    variance, third, fourth = ((p * (values - mean[:, None]) ** power).sum(1) for power in (2, 3, 4))
    below, half = counts.cumsum(1), BLOCK**2 / 2
    median = ((below < half).sum(1) + (below <= half).sum(1)) / 2
    skewness = third / np.maximum(variance, 1e-12) ** 1.5
    kurtosis = (fourth / np.maximum(variance, 1e-12) ** 2 - 3) * (variance > 0)
    l2_norm = np.sqrt(counts @ values**2)
    return np.column_stack([mean, median, counts.argmax(1), variance, l2_norm, skewness, kurtosis])


def block_features(grey: np.ndarray) -> np.ndarray:
    return np.hstack([family(grey) for family in (cooccurrence, fractal, gabor, statistics)])
