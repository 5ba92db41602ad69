"""A K-means vocabulary of visual words."""

import numpy as np

from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.projection import squared_distances


def fit_vocabulary(x: np.ndarray, size: int, seed: int) -> Arrays:
    from sklearn.cluster import KMeans

    mean, scale = x.mean(0), np.maximum(x.std(0), 1e-6)
    means = KMeans(min(size, len(x)), init="random", n_init=1, max_iter=30, random_state=seed)
    return {"mean": mean, "scale": scale, "words": means.fit((x - mean) / scale).cluster_centers_}


def nearest_words(vocabulary: Arrays, x: np.ndarray) -> np.ndarray:
    return squared_distances((x - vocabulary["mean"]) / vocabulary["scale"], vocabulary["words"]).argmin(1)
