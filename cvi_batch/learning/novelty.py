"""How unlike the training rows a row is, by Mahalanobis distance."""

from dataclasses import dataclass

import numpy as np

from cvi_batch.learning.standardising import Standardiser

FAMILIAR = 0.98  # the share of held-out training rows that do not count as novel


@dataclass(frozen=True)
class Novelty:
    mean: np.ndarray
    whitening: np.ndarray

    def distance(self, x: np.ndarray) -> np.ndarray:
        return np.linalg.norm((x - self.mean) @ self.whitening, axis=-1)

    def is_novel(self, row: np.ndarray) -> bool:
        return bool(self.distance(row) > 1)


def fit_novelty(x: np.ndarray, folds: np.ndarray, shrinkage: float = 0.1) -> Novelty:
    """Scaled so that a FAMILIAR share of held-out rows lie within a distance of 1."""
    held_out = [_gaussian(x[folds != fold], shrinkage).distance(x[folds == fold]) for fold in np.unique(folds)]
    limit = max(np.quantile(np.concatenate(held_out), FAMILIAR), 1e-6)
    whole = _gaussian(x, shrinkage)
    return Novelty(whole.mean.astype(np.float32), (whole.whitening / limit).astype(np.float32))


def _gaussian(x: np.ndarray, shrinkage: float) -> Novelty:
    standardiser = Standardiser.of(x)
    z = standardiser(x)
    variances, axes = np.linalg.eigh(z.T @ z / len(z))
    return Novelty(standardiser.mean, axes / standardiser.scale[:, None] / np.sqrt(variances + shrinkage))
