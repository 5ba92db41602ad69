"""Sets of vectors as points on a Grassmann manifold."""

import numpy as np


def subspace(vectors: np.ndarray, rank: int) -> np.ndarray:
    """An orthonormal basis, as rows, of the strongest directions in a set."""
    return np.linalg.svd(vectors, full_matrices=False)[2][:rank]


def geodesic_distances(basis: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The length of the vector of principal angles between one subspace and each of the others."""
    products = (others.reshape(-1, others.shape[2]) @ basis.T).reshape(len(others), others.shape[1], -1)
    return np.linalg.norm(np.arccos(np.linalg.svd(products.astype(float), compute_uv=False).clip(0, 1)), axis=1)
