"""Class probabilities from a classifier's scores, by multinomial logistic regression."""

from dataclasses import dataclass

import numpy as np

from cvi_batch.learning.softmax import softmax

TEMPERATURE_PENALTY, BIAS_PENALTY = 0.1, 2


@dataclass(frozen=True)
class Calibration:
    weights: np.ndarray  # (score, class)
    bias: np.ndarray
    classes: np.ndarray  # those that training had

    def probabilities(self, scores: np.ndarray, count: int) -> np.ndarray:
        """(sample, class) over classes 0 to `count` - 1. One that training lacked has probability 0."""
        probabilities = np.zeros((len(scores), count))
        probabilities[:, self.classes] = softmax(scores @ self.weights + self.bias)
        return probabilities


def fit_calibration(scores: np.ndarray, y: np.ndarray, balanced: bool = False, tied: bool = False) -> Calibration:
    """`scores` must be out-of-fold: a classifier is too sure of the rows it was fitted on.

    With one score for each class, `tied` fits only a temperature and a bias for each, which takes far fewer rows.
    """
    from sklearn.linear_model import LogisticRegression

    if tied:
        return _fit_temperature(scores.astype(float), y, balanced)
    model = LogisticRegression(max_iter=1000, class_weight="balanced" if balanced else None)
    model.fit(scores.astype(float), y)
    weights, bias = model.coef_.T, model.intercept_
    if len(model.classes_) == 2:  # scikit-learn gives only the second class's log odds
        weights = np.hstack([np.zeros_like(weights), weights])
        bias = np.append(0, bias)
    return Calibration(weights, bias, model.classes_)


def platt_scaled(
    weights: np.ndarray, bias: float, held_out: np.ndarray, y: np.ndarray, c: float = 1
) -> tuple[np.ndarray, float]:
    """A linear score rescaled to be the log odds of `y`, going by its `held_out` values. It is never turned round."""
    from sklearn.linear_model import LogisticRegression

    platt = LogisticRegression(alpha=1 / c).fit(held_out[:, None], y)
    slope = max(platt.coef_[0, 0], 0)
    return slope * weights, slope * bias + platt.intercept_[0]


def _fit_temperature(scores: np.ndarray, y: np.ndarray, balanced: bool) -> Calibration:
    from scipy.optimize import minimize

    classes, places = np.unique(y, return_inverse=True)
    truth = np.eye(len(classes))[places]
    spread = scores.std() + 1e-9
    penalties = np.append(TEMPERATURE_PENALTY, np.full(len(classes), BIAS_PENALTY))

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        slope, bias = values[0], values[1:]
        p = softmax(slope * scores / spread + bias)
        error, pull = p - truth, values * penalties
        loss = -np.log(p[truth > 0] + 1e-300).sum() + values @ pull / 2
        return loss, np.append((error * scores).sum() / spread, error.sum(0)) + pull

    start = np.append(1, np.zeros(len(classes)))
    bounds = [(0.01, None)] + [(None, None)] * len(classes)  # the slope stays positive
    best = minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    slope, bias = best[0], best[1:]
    if balanced:
        bias = bias - np.log(truth.mean(0))
    return Calibration(slope / spread * np.eye(len(classes)), bias, classes)
