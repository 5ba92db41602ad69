"""Class probabilities from a classifier's scores, by multinomial logistic regression."""

import numpy as np

from cvi_batch.learning.arrays import Arrays, softmax


def fit_calibration(scores: np.ndarray, y: np.ndarray, balanced: bool = False, tied: bool = False) -> Arrays:
    """`scores` must be out-of-fold: a classifier is too sure of the rows it was fitted on.

    With one score for each class, `tied` fits only a temperature and a bias for each, which takes far fewer rows.
    """
    from sklearn.linear_model import LogisticRegression

    if tied:
        return _temperature(scores.astype(float), y, balanced)
    model = LogisticRegression(max_iter=1000, class_weight="balanced" if balanced else None)
    model.fit(scores.astype(float), y)
    weights, bias = model.coef_.T, model.intercept_
    if len(model.classes_) == 2:
        weights, bias = np.hstack([np.zeros_like(weights), weights]), np.append(0, bias)
    return {"weights": weights, "bias": bias, "classes": model.classes_}


def platt_scaled(
    weights: np.ndarray, bias: float, held_out: np.ndarray, y: np.ndarray, c: float = 1
) -> tuple[np.ndarray, float]:
    """A linear score rescaled to be the log odds of `y`, going by its `held_out` values. It is never turned round."""
    from sklearn.linear_model import LogisticRegression

    platt = LogisticRegression(C=c).fit(held_out[:, None], y)
    slope = max(platt.coef_[0, 0], 0)
    return slope * weights, slope * bias + platt.intercept_[0]


def _temperature(scores: np.ndarray, y: np.ndarray, balanced: bool) -> Arrays:
    from scipy.optimize import minimize

    classes, places = np.unique(y, return_inverse=True)
    truth, spread = np.eye(len(classes))[places], scores.std() + 1e-9

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        p = softmax(values[0] * scores / spread + values[1:])
        penalty = values * np.append(0.1, np.full(len(classes), 2))
        gradient = np.append(((p - truth) * scores).sum() / spread, (p - truth).sum(0)) + penalty
        return -np.log(p[truth > 0] + 1e-300).sum() + values @ penalty / 2, gradient

    bounds = [(0.01, None), *[(None, None)] * len(classes)]
    best = minimize(loss, np.append(1, np.zeros(len(classes))), jac=True, bounds=bounds).x
    if balanced:
        best[1:] -= np.log(truth.mean(0))
    return {"weights": best[0] / spread * np.eye(len(classes)), "bias": best[1:], "classes": classes}


def calibrated(calibration: Arrays, scores: np.ndarray, count: int) -> np.ndarray:
    """(sample, class) over classes 0 to `count` - 1. One that training lacked has probability 0."""
    probabilities = np.zeros((len(scores), count))
    probabilities[:, calibration["classes"]] = softmax(scores @ calibration["weights"] + calibration["bias"])
    return probabilities
