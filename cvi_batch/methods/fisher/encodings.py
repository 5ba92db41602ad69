"""A set of local descriptors -> one vector: Fisher vector, VLAD or bag of words, for each region of a pyramid."""

import warnings
from collections.abc import Iterable
from typing import Literal

import numpy as np

from cvi_batch.learning.arrays import Arrays, softmax
from cvi_batch.learning.projection import squared_distances

Encoding = Literal["fisher", "vlad", "words"]


def fit_codebook(x: np.ndarray, size: int, encoding: Encoding, seed: int) -> Arrays:
    """A diagonal Gaussian mixture for Fisher vectors, and K-means for the others."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    size = min(size, len(x))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        means = KMeans(size, init="random", n_init=1, max_iter=10, random_state=seed).fit(x).cluster_centers_
        if encoding != "fisher":
            return {"means": means}
        mixture = GaussianMixture(
            size, covariance_type="diag", reg_covar=1e-2, max_iter=15, means_init=means, random_state=seed,
            weights_init=np.full(size, 1 / size), precisions_init=np.ones_like(means),
        ).fit(x)  # fmt: skip
    found = {"means": mixture.means_, "variances": mixture.covariances_, "weights": mixture.weights_}
    return {name: array.astype(np.float32) for name, array in found.items()}


def _assignments(codebook: Arrays, x: np.ndarray) -> np.ndarray:
    means = codebook["means"]
    if "variances" not in codebook:
        return np.eye(len(means), dtype=np.float32)[squared_distances(x, means).argmin(1)]
    precisions = 1 / codebook["variances"]
    offsets = np.log(codebook["weights"]) + (np.log(precisions) - means**2 * precisions).sum(1) / 2
    logs = x @ (means * precisions).T - (x * x) @ precisions.T / 2 + offsets
    return softmax(np.maximum(logs, logs.max(1, keepdims=True) - 30))  # far smaller shares are slow denormals


def encode(
    codebook: Arrays, batches: Iterable[tuple[np.ndarray, np.ndarray]], encoding: Encoding, layers: int
) -> np.ndarray:
    """Each batch has descriptors and their (x, y) from 0 to 1. Only sums are kept, so there may be any number."""
    cells, (size, width) = 2 ** (layers - 1), codebook["means"].shape
    sums = np.zeros((cells, cells, size, 1 + 2 * width), np.float32)
    for x, places in batches:
        shares, terms = _assignments(codebook, x), np.hstack([np.ones((len(x), 1), np.float32), x, x * x])
        cell = np.minimum(places * cells, cells - 1).astype(int) @ [1, cells]
        for number in np.unique(cell):
            sums[divmod(number, cells)] += shares[cell == number].T @ terms[cell == number]
    regions = [
        sums.reshape(n, cells // n, n, cells // n, size, -1).sum((1, 3)).reshape(n * n, size, -1)
        for n in 2 ** np.arange(layers)
    ]
    # Each layer weighs the same, however many regions it has.
    return np.concatenate(
        [_vectors(codebook, layer, encoding) / np.float32(np.sqrt(len(layer) * layers)) for layer in regions], axis=None
    )


def _vectors(codebook: Arrays, sums: np.ndarray, encoding: Encoding) -> np.ndarray:
    """For each region, the encoding with a signed square root, scaled to length 1."""
    means = codebook["means"]
    counts, first, second = np.split(sums, [1, 1 + means.shape[1]], axis=2)
    vectors = counts if encoding == "words" else first - counts * means
    if encoding == "fisher":
        variances, weights = codebook["variances"], codebook["weights"][:, None]
        spread = (second - 2 * means * first + counts * means**2) / variances - counts
        vectors = np.concatenate([vectors / np.sqrt(variances * weights), spread / np.sqrt(2 * weights)], axis=1)
    vectors = (np.sign(vectors) * np.sqrt(np.abs(vectors))).reshape(len(sums), -1)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
