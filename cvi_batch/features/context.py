"""The context of a patch: the mean of a feature over its eight neighbours on the leg.

A patch with no such neighbour is its own context.
"""

import cv2
import numpy as np

NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.float32)


def context(features: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`features` has a row for each true cell of the grid `kept`, in reading order."""
    grid = np.zeros((*kept.shape, features.shape[1] + 1), features.dtype)
    grid[kept] = np.hstack([features, np.ones_like(features[:, :1])])
    sums = cv2.filter2D(grid, -1, NEIGHBOURS, borderType=cv2.BORDER_CONSTANT)[kept]
    total, count = sums[:, :-1], sums[:, -1:]
    return np.divide(total, count, out=features.copy(), where=count > 0)
