"""Give each column a mean of 0 and a spread of 1. scikit-learn's scaler would do, but scoring never imports it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

CONSTANT = 1e-6  # a column with less spread than this is only centred, since scaling would magnify its rounding


@dataclass(frozen=True)
class Standardiser:
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, precision: DTypeLike | None = None) -> Self:
        """Fitted on the rows of `x`, which are summed in their own `precision` unless another is given."""
        spread = x.std(0, dtype=precision)
        return cls(x.mean(0, dtype=precision), np.where(spread > CONSTANT, spread, 1))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.mean) / self.scale

    def overwrite(self, x: np.ndarray) -> None:
        """Standardise in place, some rows at a time, so that a large table is never held twice."""
        for start in range(0, len(x), 4096):
            x[start : start + 4096] = self(x[start : start + 4096])

    def folded(self, weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A linear map of standardised rows, with (column, output) `weights`, as the same map of raw rows."""
        raw_weights = weights / self.scale[:, None]
        return raw_weights, bias - self.mean @ raw_weights
