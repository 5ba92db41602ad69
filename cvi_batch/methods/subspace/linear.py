"""A linear probe: logistic regression on standardised features, folded into one matrix."""

import warnings

import numpy as np

from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.standardising import Standardiser


def fit_probe(x: np.ndarray, y: np.ndarray, c: float, steps: int = 50) -> Arrays:
    """Stopping after `steps` is part of the regularisation."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    standardiser = Standardiser.of(x)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=c, max_iter=steps).fit(standardiser(x), y)
    weights, bias = standardiser.folded(model.coef_.T, model.intercept_)
    return {"weights": weights.astype(np.float32), "bias": bias.astype(np.float32)}
