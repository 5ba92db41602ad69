"""A second opinion on skin damage: what the most suspect patches look like, judged with the photo's own label.

The concept networks learn from single patches, most of them easy. This learns from just the hard ones, and so
tells a small wound or faint pigmentation from a shadow or a knot of veins.
"""

import numpy as np

from cvi_batch.clinical import PIGMENTATION
from cvi_batch.learning.arrays import Arrays

SUSPECTS = 12  # a patch's weight falls by a factor of e for every so many that show more damage
PENALTY = 1.5  # of the ridge regression, for each feature


def of_suspects(inputs: np.ndarray, concepts: np.ndarray) -> np.ndarray:
    """The weighted mean features of the patches that show most skin damage. The last input, position, is left out."""
    order = np.argsort(-concepts[:, PIGMENTATION:].sum(1), kind="stable")
    weights = np.exp(-np.arange(len(order), dtype=np.float32) / SUSPECTS)
    return weights @ inputs[order, :-1].astype(np.float32) / weights.sum()


def fit_odds(x: np.ndarray, severe: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights and bias of the log odds of severe, calibrated on out-of-fold scores."""
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    mean, scale = x.mean(0), x.std(0) + 1e-3
    z, ridge = (x - mean) / scale, Ridge(alpha=PENALTY * x.shape[1])
    held_out = cross_val_predict(ridge, z, severe, cv=PredefinedSplit(folds))
    platt = LogisticRegression(C=10).fit(held_out[:, None], severe)
    slope = max(platt.coef_[0, 0], 0)
    ridge.fit(z, severe)
    weights = slope * ridge.coef_ / scale
    return weights, slope * ridge.intercept_ + platt.intercept_[0] - mean @ weights


def blended(cascade: Arrays, x: np.ndarray, severe: np.ndarray, folds: np.ndarray, share: float) -> Arrays:
    """The cascade with these features after its own, and `share` of its last stage's log odds taken from them."""
    weights = np.vstack([cascade["weights"], np.zeros((x.shape[1], len(cascade["bias"])))])
    bias = cascade["bias"].copy()
    if 0 < severe.sum() < len(severe) and len(set(folds)) > 1:
        own_weights, own_bias = fit_odds(x, severe, folds)
        weights[:, -1] *= 1 - share
        weights[-x.shape[1] :, -1] = share * own_weights
        bias[-1] += share * (own_bias - bias[-1])
    return {"weights": weights, "bias": bias}
