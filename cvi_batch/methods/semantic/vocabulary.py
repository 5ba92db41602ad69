"""A K-means vocabulary of visual words, which stands in for concepts where no patch is labelled."""

from dataclasses import dataclass

import numpy as np

from cvi_batch.learning.fitted import Inline
from cvi_batch.learning.projection import nearest_centres
from cvi_batch.learning.standardising import Standardiser

DEFAULT_WORDS = 100


@dataclass(frozen=True)
class Vocabulary:
    standardiser: Inline[Standardiser]
    words: np.ndarray

    def nearest(self, x: np.ndarray) -> np.ndarray:
        """(patch, word): 1 for each patch's nearest word, and 0 for the others."""
        return nearest_centres(self.standardiser(x), self.words)


def fit_vocabulary(x: np.ndarray, size: int, seed: int) -> Vocabulary:
    from sklearn.cluster import KMeans

    standardiser = Standardiser.of(x)
    means = KMeans(min(size, len(x)), init="random", n_init=1, max_iter=30, random_state=seed)
    return Vocabulary(standardiser, means.fit(standardiser(x)).cluster_centers_)
