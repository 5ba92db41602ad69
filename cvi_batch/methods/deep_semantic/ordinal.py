"""Ordered classes as a cascade of linear SVMs, each of which can only count its evidence upwards.

A free classifier learns that spider veins speak for a mild leg, and then lets them outvote an ulcer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvi_batch.learning.calibration import platt_scaled
from cvi_batch.learning.standardising import Standardiser

CERTAIN = 30.0  # log odds


@dataclass(frozen=True)
class Cascade:
    """Stage k gives the log odds of class k + 1 against those below it."""

    weights: np.ndarray  # (feature, stage)
    bias: np.ndarray

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        """Of a row, or of each row. The worst class takes its share first, and the next shares what is left."""
        left = 1.0
        shares = []
        for odds in reversed((x @ self.weights + self.bias).T):
            shares.append(left * (1 + np.tanh(odds / 2)) / 2)
            left -= shares[-1]
        return np.array([left, *reversed(shares)]).T


def linear_svm(c: float) -> Any:
    """A machine for `fit_cascade`. liblinear penalises the bias too, and the scaling makes that penalty slight."""
    from sklearn.svm import LinearSVC

    return LinearSVC(C=c, dual=False, intercept_scaling=10)


def fit_cascade(
    x: np.ndarray,
    y: np.ndarray,
    folds: np.ndarray,
    evidence: Sequence[np.ndarray],
    machine: Any,
    learn_directions: bool = False,
) -> Cascade:
    """Stage k uses the columns `evidence[k]`, and a linear `machine` of scikit-learn's.

    With `learn_directions`, a column that falls as `y` rises is counted downwards, in every stage alike.
    """
    standardiser = Standardiser.of(x)
    z = standardiser(x)
    weights = np.zeros((x.shape[1], len(evidence)))
    bias = np.zeros(len(evidence))
    for stage, columns in enumerate(evidence):
        weights[columns, stage], bias[stage] = _fit_stage(
            z.take(columns, 1), y, folds, stage, machine, learn_directions
        )
    return Cascade(*standardiser.folded(weights, bias))


def _fit_stage(
    x: np.ndarray, y: np.ndarray, folds: np.ndarray, stage: int, machine: Any, learn_directions: bool
) -> tuple[np.ndarray, float]:
    """The weights and bias of the log odds, calibrated on out-of-fold decisions."""
    in_stage, is_worse = y <= stage + 1, y == stage + 1
    if is_worse[in_stage].all() or not is_worse.any():
        return np.zeros(x.shape[1]), CERTAIN if is_worse.any() else -CERTAIN

    def fit_on(rows: np.ndarray) -> tuple[np.ndarray, float]:
        # Directions that had seen the held-out rows would make the stage far too sure.
        signs = _directions(x[rows], y[rows]) if learn_directions else 1
        weights, bias = _fit_rising(signs * x[rows & in_stage], is_worse[rows & in_stage], machine)
        return signs * weights, bias

    held_out = np.zeros(len(y))
    if len(set(folds[in_stage])) > 1:
        for fold in np.unique(folds[in_stage]):
            weights, bias = fit_on(folds != fold)
            tested = in_stage & (folds == fold)
            held_out[tested] = x[tested] @ weights + bias
    weights, bias = fit_on(np.ones(len(y), bool))
    return platt_scaled(weights, bias, held_out[in_stage], is_worse[in_stage])


def _directions(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each column, -1 if it falls as `y` rises, and otherwise 1."""
    covariances = (y - y.mean()) @ x
    return np.where(covariances < 0, -1, 1)


def _fit_rising(x: np.ndarray, y: np.ndarray, machine: Any) -> tuple[np.ndarray, float]:
    """The features with the most negative weights are dropped, until no weight is negative."""
    used = np.ones(x.shape[1], bool)
    weights = np.zeros(x.shape[1])
    while used.any() and y.any() and not y.all():
        machine.fit(x[:, used], y)
        if (machine.coef_ >= 0).all():
            weights[used] = machine.coef_[0]
            return weights, machine.intercept_[0]
        used[used] = machine.coef_[0] > machine.coef_.min() / 2
    return weights, 2 * y.mean() - 1
