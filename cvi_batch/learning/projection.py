"""Principal components, and distances between rows."""

import numpy as np

from cvi_batch.learning.arrays import Arrays


def fit_pca(x: np.ndarray, count: int, whiten: bool = False) -> Arrays:
    from sklearn.decomposition import PCA

    pca = PCA(min(count, *x.shape), random_state=0).fit(x)
    spread = np.sqrt(pca.explained_variance_ + 1e-4 * pca.explained_variance_[0] + 1e-12) if whiten else 1
    return {"mean": pca.mean_.astype(np.float32), "axes": (pca.components_.T / spread).astype(np.float32)}


def projected(pca: Arrays, x: np.ndarray) -> np.ndarray:
    return x @ pca["axes"] - pca["mean"] @ pca["axes"]


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(row of the first, row of the second)"""
    lengths = np.einsum("nd,nd->n", first, first)[:, None] + np.einsum("nd,nd->n", second, second)
    return np.maximum(lengths - 2 * first @ second.T, 0)
