"""Nearest neighbours, and the value difference metric between rows of symbols."""

import numpy as np


def class_profiles(symbols: np.ndarray, y: np.ndarray, alphabet: int, classes: int) -> np.ndarray:
    """(attribute, symbol, class): P(class | the attribute has that symbol). An unseen symbol takes the prior."""
    counts = np.zeros((symbols.shape[1], alphabet, classes), np.float32)
    np.add.at(counts, (np.arange(symbols.shape[1]), symbols, y[:, None]), 1)
    totals = counts.sum(2, keepdims=True)
    return np.where(totals > 0, counts / np.maximum(totals, 1), np.bincount(y, minlength=classes) / len(y)).astype(
        np.float32
    )


def value_differences(profiles: np.ndarray, row: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distance from one row to each of the others: the sum, over attributes and classes, of |P - P'|."""
    attributes = np.arange(len(row))
    return np.abs(profiles - profiles[attributes, row][:, None]).sum(2)[attributes, others].sum(1)


def votes(distances: np.ndarray, labels: np.ndarray, neighbours: int, classes: int) -> np.ndarray:
    """Each class's share of the nearest rows, weighted by inverse distance."""
    nearest = np.argsort(distances, kind="stable")[:neighbours]
    weights = np.bincount(labels[nearest], 1 / (distances[nearest] + 1e-9), classes)
    return weights / weights.sum()
