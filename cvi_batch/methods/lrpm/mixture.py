"""A small Gaussian mixture, by EM. It runs on every photo, where scikit-learn's would cost ten times as much."""

from dataclasses import dataclass

import numpy as np

STEPS, FLOOR = 12, 1e-4


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    log_likelihood: float


def fit_mixture(x: np.ndarray, shares: np.ndarray, steps: int = STEPS) -> Mixture:
    """Starts from `shares`, the (row, component) responsibilities."""
    width, shares = x.shape[1], shares.T
    terms = np.hstack([(x[:, :, None] * x[:, None, :]).reshape(len(x), -1), x, np.ones((len(x), 1))])
    for _ in range(steps):
        sums = shares @ terms
        counts = sums[:, -1] + 1e-12
        means = sums[:, width**2 : -1] / counts[:, None]
        covariances = sums[:, : width**2].reshape(-1, width, width) / counts[:, None, None]
        covariances += FLOOR * np.eye(width) - means[:, :, None] * means[:, None, :]
        precisions = np.linalg.inv(covariances)
        pulls = np.einsum("kij,kj->ki", precisions, means)
        offsets = np.log(counts / len(x)) - (np.linalg.slogdet(2 * np.pi * covariances)[1] + (pulls * means).sum(1)) / 2
        logs = np.column_stack([-precisions.reshape(len(means), -1) / 2, pulls, offsets]) @ terms.T
        shares = np.exp(logs - (top := logs.max(0)))
        shares /= (total := shares.sum(0))
    return Mixture(counts / len(x), means, covariances, float((top + np.log(total)).sum()))
