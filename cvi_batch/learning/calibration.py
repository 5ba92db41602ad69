"""Class probabilities from a classifier's scores, by multinomial logistic regression."""

import numpy as np

from cvi_batch.learning.arrays import Arrays, softmax


def fit_calibration(scores: np.ndarray, y: np.ndarray, c: float = 1.0, balanced: bool = False) -> Arrays:
    """`scores` must be out-of-fold: a classifier is too sure of the rows it was fitted on."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=c, max_iter=1000, class_weight="balanced" if balanced else None)
    model.fit(scores.astype(float), y)
    weights, bias = model.coef_.T, model.intercept_
    if len(model.classes_) == 2:
        weights, bias = np.hstack([np.zeros_like(weights), weights]), np.append(0, bias)
    return {"weights": weights, "bias": bias, "classes": model.classes_}


def calibrated(calibration: Arrays, scores: np.ndarray, count: int) -> np.ndarray:
    """(sample, class) over classes 0 to `count` - 1. One that training lacked has probability 0."""
    probabilities = np.zeros((len(scores), count))
    probabilities[:, calibration["classes"]] = softmax(scores @ calibration["weights"] + calibration["bias"])
    return probabilities
