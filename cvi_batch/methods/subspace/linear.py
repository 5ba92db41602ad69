"""Linear layers over a network's features."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvi_batch.learning.projection import Projection
from cvi_batch.learning.softmax import softmax
from cvi_batch.learning.standardising import Standardiser
from cvi_batch.learning.targets import Targets

CERTAIN = 30.0  # log odds


@dataclass(frozen=True)
class Head:
    """The log odds of each label or class against the rest."""

    weight: np.ndarray  # (output, feature)
    bias: np.ndarray

    def probabilities(self, vector: np.ndarray, outputs: Sequence[str], targets: Targets) -> np.ndarray:
        """Of each class. A label that is not among the head's `outputs` is ruled out."""
        odds = dict(zip(outputs, self.weight @ vector + self.bias, strict=True))
        return softmax(targets.parts @ np.array([odds.get(name, -CERTAIN) for name in targets.names], float))


def fit_head(x: np.ndarray, wanted: np.ndarray) -> Head:
    """A logistic regression for each column of `wanted`. Stopping early is part of its regularisation."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    standardiser = Standardiser.of(x)
    weight = np.zeros((wanted.shape[1], x.shape[1]))
    bias = np.where(wanted.all(0), CERTAIN, -CERTAIN)
    for output in np.flatnonzero(wanted.any(0) & ~wanted.all(0)):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(alpha=100, max_iter=50).fit(standardiser(x), wanted[:, output])
        own_weights, own_bias = standardiser.folded(model.coef_.T, model.intercept_)
        weight[output] = own_weights[:, 0].astype(np.float32)
        bias[output] = np.float32(own_bias[0])
    return Head(weight, bias)


def fit_kernel_ridge(
    similarities: np.ndarray, among: np.ndarray, targets: np.ndarray, penalty: float
) -> tuple[Projection, np.ndarray]:
    """Directions that predict `targets` from similarities to some landmarks, whose own are `among`.

    Also each row's score from a fit without it, which is what a later stage should learn from.
    """
    variances, axes = np.linalg.eigh(among)
    whitening = axes / np.sqrt(np.maximum(variances, 1e-3))
    z = (similarities - similarities.mean(0)) @ whitening
    wanted = targets - targets.mean(0)
    solver = np.linalg.solve(z.T @ z + penalty * np.eye(z.shape[1]), z.T)
    leverage = np.einsum("nd,dn->n", z, solver)[:, None]  # how much of each row's score comes from its own target
    held_out = (z @ (solver @ wanted) - leverage * wanted) / (1 - leverage)
    return Projection(similarities.mean(0), whitening @ solver @ wanted), held_out
