"""Ordered classes as a cascade of linear SVMs, each of which can only count its evidence upwards.

A free classifier learns that spider veins speak for a mild leg, and then lets them outvote an ulcer.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.calibration import platt_scaled
from cvi_batch.learning.standardising import Standardiser


def _rising(x: np.ndarray, y: np.ndarray, machine: Any) -> tuple[np.ndarray, float]:
    """Features that come out with a negative weight are dropped until none does."""
    used, weights = np.ones(x.shape[1], bool), np.zeros(x.shape[1])
    while used.any() and 0 < y.sum() < len(y):
        machine.fit(x[:, used], y)
        if (machine.coef_ >= 0).all():
            weights[used] = machine.coef_[0]
            return weights, machine.intercept_[0]
        used[used] = machine.coef_[0] > machine.coef_.min() / 2
    return weights, 2 * y.mean() - 1


def _fit_stage(x: np.ndarray, y: np.ndarray, folds: np.ndarray, machine: Any) -> tuple[np.ndarray, float]:
    """The weights and bias of the log odds, calibrated on out-of-fold decisions."""
    if not 0 < y.sum() < len(y):
        return np.zeros(x.shape[1]), 30.0 if y.any() else -30.0
    held_out = np.zeros(len(y))
    for fold in np.unique(folds) if len(set(folds)) > 1 else ():
        rest = folds != fold
        weights, bias = _rising(x[rest], y[rest], machine)
        held_out[~rest] = x[~rest] @ weights + bias
    return platt_scaled(*_rising(x, y, machine), held_out, y)


def fit_cascade(
    x: np.ndarray, y: np.ndarray, folds: np.ndarray, evidence: Sequence[np.ndarray], machine: Any
) -> Arrays:
    """Stage k tells class k + 1 from those below it, by the columns `evidence[k]`, with a linear `machine`."""
    standardiser = Standardiser.of(x)
    z = standardiser(x)
    weights, bias = np.zeros((x.shape[1], len(evidence))), np.zeros(len(evidence))
    for stage, columns in enumerate(evidence):
        rows = y <= stage + 1
        fitted = _fit_stage(z[np.ix_(rows, columns)], y[rows] > stage, folds[rows], machine)
        weights[columns, stage], bias[stage] = fitted
    weights, bias = standardiser.folded(weights, bias)
    return {"weights": weights, "bias": bias}


def cascade_probabilities(cascade: Arrays, x: np.ndarray) -> np.ndarray:
    """For one row: the worst class takes its share first, and the next shares what is left."""
    left, shares = 1.0, []
    for odds in (x @ cascade["weights"] + cascade["bias"])[::-1]:
        shares.append(left * (1 + np.tanh(odds / 2)) / 2)
        left -= shares[-1]
    return np.array([left, *shares[::-1]])
