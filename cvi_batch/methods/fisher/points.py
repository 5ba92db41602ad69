"""Where descriptors are taken. Every point is the middle of a cell of SIFT's lattice, whichever the descriptor."""

from math import ceil

import numpy as np

from cvi_batch.features.sift import STEP

MIDDLE = STEP // 2


def dense_points(size: np.ndarray, side: int, most: int) -> np.ndarray:
    """(x, y) on the finest grid that has at most so many, for patches of `side` px in a (width, height) picture."""
    first, last = _cells_with_room(size, side)
    stride = 1
    while np.prod(np.maximum((last - first) // stride + 1, 0)) > most:
        stride += 1
    columns, rows = (np.arange(first, end + 1, stride) for end in last)
    cells = np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2)
    return cells * STEP + MIDDLE


def snapped_points(places: np.ndarray, size: np.ndarray, side: int) -> np.ndarray:
    """The lattice's point at each of these (x, y), in their order, once each, and only where a patch fits."""
    first, last = _cells_with_room(size, side)
    cells = (places // STEP).astype(int)
    cells = cells[((cells >= first) & (cells <= last)).all(1)]
    _, first_of_each = np.unique(cells, axis=0, return_index=True)
    return cells[np.sort(first_of_each)] * STEP + MIDDLE


def _cells_with_room(size: np.ndarray, side: int) -> tuple[int, np.ndarray]:
    """The first cell, and the last across and down, around whose middle a whole patch lies inside the picture."""
    reach = side // 2
    return ceil((reach - MIDDLE) / STEP), (size - 1 - reach - MIDDLE) // STEP
