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

    def probabilities(self, row: np.ndarray) -> np.ndarray:
        """The worst class takes its share first, and the next shares what is left."""
        left = 1.0
        shares = []
        for odds in reversed(row @ self.weights + self.bias):
            shares.append(left * (1 + np.tanh(odds / 2)) / 2)
            left -= shares[-1]
        return np.array([left, *reversed(shares)])


def fit_cascade(
    x: np.ndarray, y: np.ndarray, folds: np.ndarray, evidence: Sequence[np.ndarray], machine: Any
) -> Cascade:
    """Stage k uses the columns `evidence[k]`, and a linear `machine` of scikit-learn's."""
    standardiser = Standardiser.of(x)
    z = standardiser(x)
    weights = np.zeros((x.shape[1], len(evidence)))
    bias = np.zeros(len(evidence))
    for stage, columns in enumerate(evidence):
        rows = y <= stage + 1
        is_worse = y[rows] > stage
        weights[columns, stage], bias[stage] = _fit_stage(z[np.ix_(rows, columns)], is_worse, folds[rows], machine)
    return Cascade(*standardiser.folded(weights, bias))


def _fit_stage(x: np.ndarray, y: np.ndarray, folds: np.ndarray, machine: Any) -> tuple[np.ndarray, float]:
    """The weights and bias of the log odds, calibrated on out-of-fold decisions."""
    if y.all() or not y.any():
        return np.zeros(x.shape[1]), CERTAIN if y.any() else -CERTAIN
    held_out = np.zeros(len(y))
    if len(set(folds)) > 1:
        for fold in np.unique(folds):
            weights, bias = _fit_rising(x[folds != fold], y[folds != fold], machine)
            held_out[folds == fold] = x[folds == fold] @ weights + bias
    weights, bias = _fit_rising(x, y, machine)
    return platt_scaled(weights, bias, held_out, y)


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
