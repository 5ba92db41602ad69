"""Give each column a mean of 0 and a spread of 1. scikit-learn's scaler would do, but scoring never imports it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from cvi_batch.learning.fitted import Inline

OUTLIER = 5  # standard deviations; polynomial kernels blow up beyond the training range
CONSTANT = 1e-6  # a column with less spread than this is only centred, since scaling would magnify its rounding


@dataclass(frozen=True)
class Standardiser:
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, precision: DTypeLike | None = None, constant: float = CONSTANT) -> Self:
        """Fitted on the rows of `x`, which are summed in their own `precision` unless another is given."""
        spread = x.std(0, dtype=precision)
        return cls(x.mean(0, dtype=precision), np.where(spread > constant, spread, 1))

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


@dataclass(frozen=True)
class Scaling:
    """What a classifier sees of a row: some of its columns, standardised and clipped, and perhaps decorrelated."""

    selected: np.ndarray
    standardiser: Inline[Standardiser]
    rotation: np.ndarray | None = None

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        exact = Standardiser.of(x, precision=float)
        return cls(np.arange(x.shape[1]), Standardiser(exact.mean.astype(np.float32), exact.scale.astype(np.float32)))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        z = self.standardiser(x.take(self.selected, 1))
        z = np.clip(z, -OUTLIER, OUTLIER, out=z).astype(np.float32, copy=False)
        return z if self.rotation is None else z @ self.rotation

    def keeping(self, columns: np.ndarray) -> Self:
        standardiser = Standardiser(self.standardiser.mean[columns], self.standardiser.scale[columns])
        return type(self)(self.selected[columns], standardiser)

    def whitened(self, x: np.ndarray, strength: float) -> Self:
        """With the variance along each principal axis of `x` evened out: not at all at 0, and fully at 0.5."""
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(self(x).T)))
        gains = (variances + 0.1) ** -strength
        spread = np.sqrt(np.mean(variances * gains**2) + 1e-12)
        return replace(self, rotation=(axes * gains / spread).astype(np.float32))
