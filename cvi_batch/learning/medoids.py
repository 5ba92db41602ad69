"""Clustering around real rows: PAM and CLARA (Kaufman and Rousseeuw), and K-medians."""

import numpy as np

from cvi_batch.jit import exact_kernel
from cvi_batch.learning.projection import squared_distances


def pam(distances: np.ndarray, count: int) -> np.ndarray:
    """Medoids that no single swap improves."""
    medoids, nearest = [], np.full(len(distances), distances.max() + 1)
    costs = distances.sum(1)
    for _ in range(count):
        medoids.append(best := int(costs.argmin()))
        moved = distances[best] < nearest
        costs -= (
            np.minimum(distances[:, moved], nearest[moved]) - np.minimum(distances[:, moved], distances[best, moved])
        ).sum(1)
        nearest[moved], costs[best] = distances[best, moved], np.inf
    return _swap(distances, np.array(medoids))


@exact_kernel
def _swap(distances: np.ndarray, medoids: np.ndarray) -> np.ndarray:
    """One pass over the rows prices a candidate against every medoid at once."""
    size = len(distances)
    owner, first, second = np.zeros(size, np.int64), np.empty(size), np.empty(size)
    candidate = unchanged = 0
    while unchanged < size:
        if unchanged == 0:
            first[:] = second[:] = np.inf
            for k, medoid in enumerate(medoids):
                for row in range(size):
                    if distances[medoid, row] < first[row]:
                        owner[row], first[row], second[row] = k, distances[medoid, row], first[row]
                    else:
                        second[row] = min(second[row], distances[medoid, row])
        changes, shared = np.zeros(len(medoids)), 0.0
        for row in range(size):
            if distances[candidate, row] < first[row]:
                shared += distances[candidate, row] - first[row]
            else:
                changes[owner[row]] += min(distances[candidate, row], second[row]) - first[row]
        unchanged += 1
        if shared + changes.min() < -1e-9:
            medoids[changes.argmin()], unchanged = candidate, 0
        candidate = (candidate + 1) % size
    return medoids


def clara(x: np.ndarray, count: int, seed: int, samples: int = 5) -> np.ndarray:
    """The rows of the medoids. PAM runs on samples, each holding the best medoids so far."""
    rng, count = np.random.default_rng(seed), min(count, len(x))
    best, lowest = np.array([], int), np.inf
    for _ in range(samples):
        sample = np.append(best, rng.permutation(np.setdiff1d(np.arange(len(x)), best)))[: 40 + 2 * count]
        medoids = sample[pam(np.sqrt(squared_distances(x[sample].astype(float), x[sample].astype(float))), count)]
        cost = sum(
            np.sqrt(squared_distances(part, x[medoids]).min(1)).sum() for part in np.array_split(x, len(x) // 4096 + 1)
        )
        if cost < lowest:
            best, lowest = medoids, cost
    return best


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
