"""The context of a patch: the mean of a feature over its eight neighbours on the leg.

A patch with no such neighbour is its own context.
"""

import numpy as np

from cvi_batch.jit import kernel


@kernel
def context(features: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`features` has a row for each true cell of the grid `kept`, in reading order."""
    rows, columns = kept.shape
    number = (np.cumsum(kept) - 1).reshape(kept.shape)
    out = np.zeros_like(features)
    for n, (row, column) in enumerate(np.argwhere(kept)):
        count = 0
        for y in range(max(row - 1, 0), min(row + 2, rows)):
            for x in range(max(column - 1, 0), min(column + 2, columns)):
                if kept[y, x] and number[y, x] != n:
                    for k in range(features.shape[1]):
                        out[n, k] += features[number[y, x], k]
                    count += 1
        for k in range(features.shape[1]):
            out[n, k] = out[n, k] / count if count else features[n, k]
    return out
