"""A second opinion on skin damage: what the most suspect patches look like, judged with the photo's own label.

The concept networks learn from single patches, most of them easy. This learns from just the hard ones, and so
tells a small wound or faint pigmentation from a shadow or a knot of veins.
"""

import numpy as np

from cvi_batch.clinical import Concept
from cvi_batch.learning.calibration import platt_scaled
from cvi_batch.learning.standardising import Standardiser
from cvi_batch.methods.deep_semantic.ordinal import Cascade

SUSPECTS = 12  # a patch's weight falls by a factor of e for every so many that show more damage
PENALTY = 1.5  # of the ridge regression, for each feature


def of_suspects(inputs: np.ndarray, concepts: np.ndarray, sign: Concept) -> np.ndarray:
    """The weighted mean features of the patches that show most of a sign, or of worse. Position is left out."""
    order = np.argsort(-concepts[:, sign:].sum(1), kind="stable")
    weights = np.exp(-np.arange(len(order), dtype=np.float32) / SUSPECTS)
    return weights @ inputs[order, :-1] / weights.sum()


def fit_odds(x: np.ndarray, severe: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights and bias of the log odds of severe, calibrated on out-of-fold scores."""
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    standardiser = Standardiser.of(x)
    z = standardiser(x)
    ridge = Ridge(alpha=PENALTY * x.shape[1])
    held_out = cross_val_predict(ridge, z, severe, cv=PredefinedSplit(folds))
    ridge.fit(z, severe)
    weights, bias = standardiser.folded(ridge.coef_[:, None], ridge.intercept_)
    # A ridge's scores are small, so the usual penalty would hold their slope back.
    return platt_scaled(weights[:, 0], bias[0], held_out, severe, c=10)


def blended(cascade: Cascade, x: np.ndarray, severe: np.ndarray, folds: np.ndarray, share: float) -> Cascade:
    """The cascade with these features after its own, and `share` of its last stage's log odds taken from them."""
    weights = np.vstack([cascade.weights, np.zeros((x.shape[1], len(cascade.bias)))])
    bias = cascade.bias.copy()
    if 0 < severe.sum() < len(severe) and len(set(folds)) > 1:
        own_weights, own_bias = fit_odds(x, severe, folds)
        weights[:, -1] *= 1 - share
        weights[-x.shape[1] :, -1] = share * own_weights
        bias[-1] += share * (own_bias - bias[-1])
    return Cascade(weights, bias)
