"""Linear projections, and distances between rows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Projection:
    mean: np.ndarray
    axes: np.ndarray  # (feature, component)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.axes - self.mean @ self.axes  # centring first would copy all of x


def fit_pca(x: np.ndarray, count: int, whiten: bool = False) -> Projection:
    from sklearn.decomposition import PCA

    pca = PCA(min(count, *x.shape), random_state=0).fit(x)
    variances = pca.explained_variance_
    spread = np.sqrt(variances + 1e-4 * variances[0] + 1e-12) if whiten else 1
    return Projection(pca.mean_.astype(np.float32), (pca.components_.T / spread).astype(np.float32))


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(row of the first, row of the second)"""
    lengths = np.einsum("nd,nd->n", first, first)[:, None] + np.einsum("nd,nd->n", second, second)
    return np.maximum(lengths - 2 * first @ second.T, 0)


def nearest_centres(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(row, centre): 1 for each row's nearest centre, and 0 for the others."""
    nearest = squared_distances(x, centres).argmin(1)
    return np.equal.outer(nearest, np.arange(len(centres))).astype(np.float32)


def unit(x: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A row of zeros stays so."""
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)
