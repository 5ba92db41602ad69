"""A linear probe: logistic regression on standardised features, folded into one matrix."""

import warnings

import numpy as np

from cvi_batch.learning.arrays import Arrays, softmax


def fit_probe(x: np.ndarray, y: np.ndarray, c: float, steps: int = 50) -> Arrays:
    """Stopping after `steps` is part of the regularisation."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    mean, scale = x.mean(0), np.maximum(x.std(0), 1e-6)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=c, max_iter=steps).fit((x - mean) / scale, y)
    weights = model.coef_.T / scale[:, None]
    return {"weights": weights.astype(np.float32), "bias": (model.intercept_ - mean @ weights).astype(np.float32)}


def probed(probe: Arrays, x: np.ndarray) -> np.ndarray:
    return softmax(x @ probe["weights"] + probe["bias"])
