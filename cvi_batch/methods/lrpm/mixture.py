"""A small Gaussian mixture, by EM. It runs on every photo, where scikit-learn's would cost ten times as much."""

from dataclasses import dataclass

import numpy as np

STEPS = 12
FLOOR = 1e-4  # added to every variance


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    log_likelihood: float


def fit_mixture(x: np.ndarray, shares: np.ndarray, steps: int = STEPS) -> Mixture:
    """Starts from `shares`, the (row, component) responsibilities.

    A Gaussian's statistics and its log density are both linear in the terms x x', x and 1. So each half of a step
    is one matrix product with those.
    """
    rows, width = x.shape
    terms = np.hstack([(x[:, :, None] * x[:, None, :]).reshape(rows, -1), x, np.ones((rows, 1))])
    shares = shares.T
    for _ in range(steps):
        squares, totals, counts = np.split(shares @ terms, [width**2, -1], axis=1)
        counts = counts[:, 0] + 1e-12
        means = totals / counts[:, None]
        covariances = squares.reshape(-1, width, width) / counts[:, None, None]
        covariances += FLOOR * np.eye(width) - means[:, :, None] * means[:, None, :]

        logs = _coefficients(counts / rows, means, covariances) @ terms.T
        highest = logs.max(0)
        shares = np.exp(logs - highest)
        total = shares.sum(0)
        shares /= total
    return Mixture(counts / rows, means, covariances, float((highest + np.log(total)).sum()))


def _coefficients(weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """(component, term): those of the log of its weighted density."""
    precisions = np.linalg.inv(covariances)
    pulls = np.einsum("kij,kj->ki", precisions, means)
    offsets = np.log(weights) - (np.linalg.slogdet(2 * np.pi * covariances)[1] + (pulls * means).sum(1)) / 2
    return np.column_stack([-precisions.reshape(len(means), -1) / 2, pulls, offsets])
