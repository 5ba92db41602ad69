"""Nearest neighbours, and the value difference metric between rows of symbols."""

from dataclasses import dataclass

import numpy as np

from cvi_batch.learning.projection import squared_distances


@dataclass(frozen=True)
class Neighbours:
    rows: np.ndarray
    labels: np.ndarray
    profiles: np.ndarray | None = None  # `class_profiles`, if the rows are symbols. Otherwise distance is Euclidean

    def votes(self, row: np.ndarray, count: int, classes: int) -> np.ndarray:
        """Each class's share of the `count` nearest rows, weighted by inverse distance."""
        if self.profiles is None:
            distances = np.sqrt(squared_distances(row[None], self.rows)[0])
        else:
            distances = value_differences(self.profiles, row, self.rows)
        nearest = np.argsort(distances, kind="stable")[:count]
        weights = np.bincount(self.labels[nearest], 1 / (distances[nearest] + 1e-9), classes)
        return weights / weights.sum()


def class_profiles(symbols: np.ndarray, y: np.ndarray, alphabet: int, classes: int, smoothing: float) -> np.ndarray:
    """(attribute, symbol, class): P(class | the attribute has that symbol). An attribute is one block at one level.

    `symbols` is (image, block, level). One block sees most symbols once or never, so each starts with `smoothing`
    images, shared out as that symbol's classes are in all blocks. With none, an unseen symbol takes the prior.
    """
    _, blocks, levels = symbols.shape
    counts = np.zeros((blocks, levels, alphabet, classes), np.float32)
    np.add.at(counts, (*np.indices((blocks, levels)), symbols, y[:, None, None]), 1)
    prior = np.bincount(y, minlength=classes) / len(y)
    in_any_block = _shares(counts.sum(0) + prior, prior)
    profiles = _shares(counts + smoothing * in_any_block, prior)
    return profiles.reshape(-1, alphabet, classes).astype(np.float32)


def _shares(counts: np.ndarray, if_none: np.ndarray) -> np.ndarray:
    totals = counts.sum(-1, keepdims=True)
    return np.where(totals > 0, counts / np.maximum(totals, 1e-12), if_none)


def value_differences(profiles: np.ndarray, row: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distance from one row to each of the others: the sum, over attributes and classes, of |P - P'|."""
    attributes = np.arange(len(row))
    own_profiles = profiles[attributes, row]
    to_each_symbol = np.abs(profiles - own_profiles[:, None]).sum(2)
    return to_each_symbol[attributes, others].sum(1)
