"""The context of a patch: the mean of a feature over its eight neighbours on the leg.

A patch with no such neighbour is its own context.
"""

import numpy as np


def context(features: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`features` has a row for each true cell of the grid `kept`, in reading order."""
    rows, columns = kept.shape
    grid = np.zeros((rows + 2, columns + 2, features.shape[1] + 1), features.dtype)
    grid[1:-1, 1:-1][kept] = np.hstack([features, np.ones_like(features[:, :1])])
    sums = sum(grid[y : y + rows, x : x + columns] for y in range(3) for x in range(3) if (y, x) != (1, 1))
    total, count = np.split(np.asarray(sums)[kept], [-1], axis=1)
    return np.divide(total, count, out=features.copy(), where=count > 0)
