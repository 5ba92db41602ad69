"""Clustering around real rows: Kaufman and Rousseeuw's PAM and CLARA.

The `kmedoids` package reaches the same cost, and is the tests' oracle. But it is GPL-3, is slower at these sizes, and
breaks ties another way, which would change the models.
"""

import numpy as np

from cvi_batch.jit import exact_kernel
from cvi_batch.learning.projection import squared_distances

ATTEMPTS = 5


def clara(x: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The rows of the medoids. PAM runs on samples, each holding the best medoids so far."""
    rng = np.random.default_rng(seed)
    count = min(count, len(x))
    best, lowest_cost = np.array([], int), np.inf
    for _ in range(ATTEMPTS):
        others = rng.permutation(np.setdiff1d(np.arange(len(x)), best))
        sample = np.append(best, others)[: 40 + 2 * count]  # the size that its authors give
        distances = np.sqrt(squared_distances(x[sample].astype(float), x[sample].astype(float)))
        medoids = sample[pam(distances, count)]
        if (cost := _cost(x, x[medoids])) < lowest_cost:
            best, lowest_cost = medoids, cost
    return best


def _cost(x: np.ndarray, medoids: np.ndarray) -> float:
    """The sum of each row's distance to its nearest medoid, some rows at a time."""
    parts = np.array_split(x, len(x) // 4096 + 1)
    return sum(np.sqrt(squared_distances(part, medoids).min(1)).sum() for part in parts)


def pam(distances: np.ndarray, count: int) -> np.ndarray:
    """Medoids that no single swap improves."""
    return _swap(distances, _build(distances, count))


def _build(distances: np.ndarray, count: int) -> np.ndarray:
    """Each medoid in turn is the row that lowers the cost most."""
    medoids = []
    nearest = np.full(len(distances), distances.max() + 1)  # each row's distance to its medoid
    cost_with = distances.sum(1)  # what the cost would be with each row as the next medoid
    for _ in range(count):
        best = int(cost_with.argmin())
        medoids.append(best)
        moved = distances[best] < nearest
        before = np.minimum(distances[:, moved], nearest[moved])
        after = np.minimum(distances[:, moved], distances[best, moved])
        cost_with -= (before - after).sum(1)
        cost_with[best] = np.inf
        nearest[moved] = distances[best, moved]
    return np.array(medoids)


@exact_kernel
def _swap(distances: np.ndarray, medoids: np.ndarray) -> np.ndarray:
    """Go round the rows, making each a medoid if that helps, until a whole round changes nothing."""
    size = len(distances)
    owner, nearest, second = _two_nearest(distances, medoids)
    candidate = unchanged = 0
    while unchanged < size:
        # One pass over the rows prices the candidate against every medoid at once.
        gain = 0.0  # from the rows that it would take, whichever medoid goes
        loss_without = np.zeros(len(medoids))  # from the other rows of the medoid that goes
        for row in range(size):
            if distances[candidate, row] < nearest[row]:
                gain += nearest[row] - distances[candidate, row]
            else:
                loss_without[owner[row]] += min(distances[candidate, row], second[row]) - nearest[row]
        unchanged += 1
        if gain - loss_without.min() > 1e-9:
            medoids[loss_without.argmin()] = candidate
            owner, nearest, second = _two_nearest(distances, medoids)
            unchanged = 0
        candidate = (candidate + 1) % size
    return medoids


@exact_kernel
def _two_nearest(distances: np.ndarray, medoids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: which medoid is nearest, its distance, and the next one's."""
    owner = np.zeros(len(distances), np.int64)
    nearest = np.full(len(distances), np.inf)
    second = np.full(len(distances), np.inf)
    for place, medoid in enumerate(medoids):
        for row, distance in enumerate(distances[medoid]):
            if distance < nearest[row]:
                second[row] = nearest[row]
                nearest[row] = distance
                owner[row] = place
            else:
                second[row] = min(second[row], distance)
    return owner, nearest, second
