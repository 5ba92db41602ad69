"""Sets of vectors as points on a Grassmann manifold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvi_batch.learning.fitted import Inline
from cvi_batch.learning.standardising import Scaling
from cvi_batch.methods.subspace.framing import Framing


def subspace(vectors: np.ndarray, rank: int) -> np.ndarray:
    """An orthonormal basis, as rows, of the strongest directions in a set."""
    return np.linalg.svd(vectors, full_matrices=False)[2][:rank]


def geodesic_distances(basis: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The length of the vector of principal angles between one subspace and each of the others."""
    products = (others.reshape(-1, others.shape[2]) @ basis.T).reshape(len(others), others.shape[1], -1)
    cosines = np.linalg.svd(products.astype(float), compute_uv=False).clip(0, 1)
    return np.linalg.norm(np.arccos(cosines), axis=1)


@dataclass(frozen=True)
class Representatives:
    """Some images' subspaces. Any other image is described by how far it lies from each."""

    scaling: Inline[Scaling]
    framing: Framing | None
    bases: np.ndarray  # (representative, rank, feature)

    @property
    def rank(self) -> int:
        return self.bases.shape[1]

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        """From one image's set of vectors."""
        return geodesic_distances(_lifted_subspace(self.scaling(vectors), self.framing, self.rank), self.bases)

    def closeness(self, distances: np.ndarray) -> np.ndarray:
        return np.cos(distances / np.sqrt(self.rank))

    def closeness_to_each_other(self) -> np.ndarray:
        return self.closeness(np.array([geodesic_distances(basis, self.bases) for basis in self.bases]))


def fit_representatives(
    scaling: Scaling, framing: Framing | None, pools: Sequence[np.ndarray], count: int, rank: int, seed: int
) -> Representatives:
    """Up to `count` from each pool of (image, vector, feature), so that a large pool cannot crowd out a small one."""
    chosen = np.concatenate([pool[k_medians(scaling(pool.mean(1)), count, seed)] for pool in pools])
    bases = [_lifted_subspace(scaling(vectors), framing, rank) for vectors in chosen]
    return Representatives(scaling, framing, np.array(bases))


def _lifted_subspace(z: np.ndarray, framing: Framing | None, rank: int) -> np.ndarray:
    """With a constant added, since a line through the origin cannot tell a centred vector from its opposite."""
    if framing:
        z = framing.played_down(z)
    z = z / (np.linalg.norm(z, axis=1, keepdims=True) + 1e-9)
    return subspace(np.pad(z, ((0, 0), (0, 1)), constant_values=1), rank)


def k_medians(x: np.ndarray, count: int, seed: int) -> np.ndarray:
    """For each cluster by L1 distance, the row nearest its median. With no more rows than clusters, all rows."""
    from scipy.spatial.distance import cdist

    if len(x) <= count:
        return np.arange(len(x))
    centres = x[np.random.default_rng(seed).permutation(len(x))[:count]]
    for _ in range(10):
        owner = cdist(x, centres, "cityblock").argmin(1)
        centres = np.array([np.median(x[owner == k], axis=0) for k in np.unique(owner)])
    return np.unique(cdist(centres, x, "cityblock").argmin(1))
