"""Feature selection by high-order dependency (RelaxMRMR) on fuzzy entropies, with forward search."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.special import xlogy
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data


def memberships(x: np.ndarray, y: np.ndarray, fuzzifier: float = 2) -> np.ndarray:
    """(sample, feature, class): how near each value lies to each class's mean. Sums to 1 over classes."""
    x = (x - x.mean(0)) / np.maximum(x.std(0), 1e-12)
    centres = np.stack([x[y == label].mean(0) for label in np.unique(y)], axis=1)
    distance = np.abs(x[..., None] - centres) + 1e-9
    weights = (distance / distance.min(-1, keepdims=True)) ** (-2 / (fuzzifier - 1))
    return weights / weights.sum(-1, keepdims=True)


def forward_search(u: np.ndarray, y: np.ndarray, size: int, depth: int = 100) -> tuple[np.ndarray, np.ndarray]:
    """The first `size` features in the order chosen, and each one's score when it was. With S chosen:

    J(X) = I(X;C) - mean_j I(X;Xj) + mean_j I(X;Xj|C) - mean_{i != j} I(X;Xi|Xj)

    The cost is cubic, so once `depth` features are chosen the rest are taken in order of their J at that point.
    """
    n, count, _ = u.shape
    u = u.astype(np.float32)
    c = (y[:, None] == np.unique(y)).astype(np.float32)[:, None]
    nothing = np.ones((n, 1, 1), np.float32)

    def entropy(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """H(A, B) for each variable A of the first and B of the second."""
        table = first.reshape(n, -1).T @ second.reshape(n, -1) / n
        return -xlogy(table, table).reshape(*first.shape[1:], *second.shape[1:]).sum((1, 3), dtype=float)

    def joint(variables: np.ndarray, j: int) -> np.ndarray:
        return (variables[..., None] * u[:, j, None, None, :]).reshape(n, variables.shape[1], -1)

    h, h_c = entropy(nothing, u)[0], entropy(nothing, c)[0, 0]
    h_with_c, h_pair = entropy(c, u)[0], np.zeros((count, count))
    relevance = h + h_c - h_with_c
    first_order, second_order = np.zeros(count), np.zeros(count)
    chosen: list[int] = []
    scores: list[float] = []
    left = np.arange(count)
    for s in range(size):
        score = (relevance + first_order / max(s, 1) - second_order / max(s * (s - 1), 1))[left]
        if s == depth:
            best = np.argsort(-score, kind="stable")[: size - s]
            return np.append(chosen, left[best]).astype(int), np.append(scores, score[best])
        j = int(left[score.argmax()])
        scores.append(score.max())
        left = left[left != j]
        if s + 1 < size:
            rest, h_pair[j] = u[:, left], entropy(u[:, [j]], u)[0]
            given_class = h_with_c[left] + h_with_c[j] - h_c - entropy(joint(c, j), rest)[0]
            first_order[left] += given_class - (h[left] + h[j] - h_pair[j, left])
            if chosen:  # I(X;Xi|Xj) + I(X;Xj|Xi) for each earlier Xi: both rest on H(X, Xi, Xj)
                shared = h_pair[chosen, j, None] - entropy(joint(u[:, chosen], j), rest)
                given = h_pair[j, left] - h[j] + h_pair[np.ix_(chosen, left)] - h[chosen, None]
                second_order[left] += (2 * shared + given).sum(0)
        chosen.append(j)
    return np.array(chosen), np.array(scores)


class HighOrderSelector(SelectorMixin, BaseEstimator):
    """A scikit-learn selector that keeps the first features of `forward_search`.

    `size` is how many to keep, or several sizes, of which the one is kept at which `estimator` (a linear
    SVM by default) scores best under `cv`. A `fuzzifier` nearer to 1 makes the memberships crisper.
    """

    def __init__(
        self,
        size: int | Sequence[int] = 32,
        *,
        fuzzifier: float = 2,
        depth: int = 100,
        estimator: Any = None,
        cv: Any = 3,
    ) -> None:
        self.size = size
        self.fuzzifier = fuzzifier
        self.depth = depth
        self.estimator = estimator
        self.cv = cv

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        sizes = np.unique(np.minimum(self.size, X.shape[1]))
        if sizes[0] < 1 or self.fuzzifier <= 1:
            raise ValueError("size must be at least 1, and fuzzifier above 1.")
        self.order_, self.scores_ = forward_search(memberships(X, y, self.fuzzifier), y, sizes[-1], self.depth)
        self.size_ = int(sizes[0])
        if len(sizes) > 1:
            estimator = SVC(kernel="linear") if self.estimator is None else self.estimator
            scores = [cross_val_score(estimator, X[:, self.order_[:k]], y, cv=self.cv).mean() for k in sizes]
            self.size_ = int(sizes[np.argmax(scores)])
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.order_[: self.size_])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
