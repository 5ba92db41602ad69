"""A set of local descriptors -> one vector: Fisher vector, VLAD or bag of words, for each region of a pyramid."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cvi_batch.learning.projection import Projection, fit_pca, nearest_centres, unit
from cvi_batch.learning.softmax import softmax

Encoding = Literal["fisher", "vlad", "words"]
SAMPLE = 20_000  # PCA and the codebook are fitted on at most so many descriptors


@dataclass(frozen=True)
class Gaussians:
    """A mixture with diagonal covariances, for Fisher vectors."""

    means: np.ndarray
    variances: np.ndarray
    weights: np.ndarray

    def shares(self, x: np.ndarray) -> np.ndarray:
        """(descriptor, Gaussian): the probability that it came from each."""
        precisions = 1 / self.variances
        offsets = np.log(self.weights) + (np.log(precisions) - self.means**2 * precisions).sum(1) / 2
        logs = x @ (self.means * precisions).T - (x * x) @ precisions.T / 2 + offsets
        return softmax(np.maximum(logs, logs.max(1, keepdims=True) - 30))  # far smaller shares are slow denormals


@dataclass(frozen=True)
class Words:
    """K-means centres, for the other encodings."""

    means: np.ndarray

    def shares(self, x: np.ndarray) -> np.ndarray:
        """(descriptor, word): 1 for its nearest."""
        return nearest_centres(x, self.means)


Codebook = Gaussians | Words


def some_descriptors(
    read: Callable[[np.ndarray], Iterable[np.ndarray]], photos: int, most_photos: int, seed: int
) -> np.ndarray:
    """Equally many from each of some photos. `read` takes their ascending numbers, and gives each one's descriptors."""
    rng = np.random.default_rng(seed)
    chosen = np.sort(rng.permutation(photos)[:most_photos])
    drawn = [x[rng.permutation(len(x))[: SAMPLE // len(chosen)]] for x in read(chosen)]
    return np.concatenate(drawn, dtype=np.float32)


def fit_whitened_codebook(
    x: np.ndarray, components: int, size: int, encoding: Encoding, seed: int
) -> tuple[Projection, Codebook]:
    """The whitening, and a codebook of whitened descriptors. Diagonal Gaussians suit only uncorrelated features."""
    pca = fit_pca(x, components, whiten=True)
    return pca, fit_codebook(pca(x), size, encoding, seed)


def fit_codebook(x: np.ndarray, size: int, encoding: Encoding, seed: int) -> Codebook:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    size = min(size, len(x))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        means = KMeans(size, init="random", n_init=1, max_iter=10, random_state=seed).fit(x).cluster_centers_
        if encoding != "fisher":
            return Words(means)
        start = {"means_init": means, "weights_init": np.full(size, 1 / size), "precisions_init": np.ones_like(means)}
        mixture = GaussianMixture(size, covariance_type="diag", reg_covar=1e-2, max_iter=15, random_state=seed, **start)
        # With a whole start given, `init_params` goes unused. But its default is refused under `array_api_dispatch`.
        mixture.set_params(init_params="random").fit(x)
    return Gaussians(*(array.astype(np.float32) for array in (mixture.means_, mixture.covariances_, mixture.weights_)))


def encode(
    codebook: Codebook, batches: Iterable[tuple[np.ndarray, np.ndarray]], encoding: Encoding, layers: int
) -> np.ndarray:
    """Each batch has descriptors and their (x, y) from 0 to 1. Only sums are kept, so there may be any number."""
    finest = _sums_by_cell(codebook, batches, cells=2 ** (layers - 1))
    pyramid = []
    for layer in range(layers):
        regions = _pooled(finest, across=2**layer)
        # Each layer weighs the same, however many regions it has.
        pyramid.append(_vectors(codebook, regions, encoding) / np.float32(np.sqrt(len(regions) * layers)))
    return np.concatenate(pyramid, axis=None)


def _sums_by_cell(codebook: Codebook, batches: Iterable[tuple[np.ndarray, np.ndarray]], cells: int) -> np.ndarray:
    """(row, column, word, term): the sums of 1, x and x^2 over the descriptors, each weighted by its share."""
    words, width = codebook.means.shape
    sums = np.zeros((cells, cells, words, 1 + 2 * width), np.float32)
    for x, places in batches:
        shares = codebook.shares(x)
        terms = np.hstack([np.ones((len(x), 1), np.float32), x, x * x])
        column, row = np.minimum(places * cells, cells - 1).astype(int).T
        cell_of = row * cells + column
        for cell in np.unique(cell_of):
            sums[divmod(cell, cells)] += shares[cell_of == cell].T @ terms[cell_of == cell]
    return sums


def _pooled(sums: np.ndarray, across: int) -> np.ndarray:
    """(region, word, term), for `across` x `across` regions."""
    cells, _, words, terms = sums.shape
    in_each = cells // across
    return sums.reshape(across, in_each, across, in_each, words, terms).sum((1, 3)).reshape(-1, words, terms)


def _vectors(codebook: Codebook, sums: np.ndarray, encoding: Encoding) -> np.ndarray:
    """For each region, the encoding with a signed square root, scaled to length 1."""
    means = codebook.means
    counts, first, second = np.split(sums, [1, 1 + means.shape[1]], axis=2)
    residuals = first - counts * means
    if isinstance(codebook, Gaussians):
        variances, weights = codebook.variances, codebook.weights[:, None]
        spread = (second - 2 * means * first + counts * means**2) / variances - counts
        vectors = np.concatenate([residuals / np.sqrt(variances * weights), spread / np.sqrt(2 * weights)], axis=1)
    else:
        vectors = residuals if encoding == "vlad" else counts
    return unit((np.sign(vectors) * np.sqrt(np.abs(vectors))).reshape(len(sums), -1))
