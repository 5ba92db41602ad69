"""How unlike the training rows a row is, by Mahalanobis distance."""

import numpy as np

from cvi_batch.learning.arrays import Arrays


def fit_novelty(x: np.ndarray, folds: np.ndarray, shrinkage: float = 0.1, quantile: float = 0.98) -> Arrays:
    """Scaled so that 1 is the distance within which `quantile` of held-out rows fall."""

    def gaussian(rows: np.ndarray) -> Arrays:
        scale = np.maximum(rows.std(0), 1e-6)
        z = (rows - rows.mean(0)) / scale
        variances, axes = np.linalg.eigh(z.T @ z / len(z))
        return {"mean": rows.mean(0), "whitening": axes / scale[:, None] / np.sqrt(variances + shrinkage)}

    held_out = np.concatenate([novelty(gaussian(x[folds != k]), x[folds == k]) for k in np.unique(folds)])
    model = gaussian(x)
    model["whitening"] /= max(np.quantile(held_out, quantile), 1e-6)
    return {name: array.astype(np.float32) for name, array in model.items()}


def novelty(model: Arrays, x: np.ndarray) -> np.ndarray:
    return np.linalg.norm((x - model["mean"]) @ model["whitening"], axis=-1)
