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


def fit_kernel_ridge(
    similarities: np.ndarray, among: np.ndarray, targets: np.ndarray, penalty: float
) -> tuple[Arrays, np.ndarray]:
    """Directions that predict `targets` from similarities to some landmarks, which have similarities `among`
    themselves. Also each row's score from a fit without it, which is what a later stage should learn from."""
    variances, axes = np.linalg.eigh(among)
    whitening = axes / np.sqrt(np.maximum(variances, 1e-3))
    z, wanted = (similarities - similarities.mean(0)) @ whitening, targets - targets.mean(0)
    solver = np.linalg.solve(z.T @ z + penalty * np.eye(z.shape[1]), z.T)
    leverage = np.einsum("nd,dn->n", z, solver)[:, None]
    held_out = (z @ (solver @ wanted) - leverage * wanted) / (1 - leverage)
    return {"mean": similarities.mean(0), "axes": whitening @ solver @ wanted}, held_out
