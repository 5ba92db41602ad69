"""Feature selection by high-order dependency (RelaxMRMR) on fuzzy entropies, with forward search."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import xlogy
from sklearn.base import BaseEstimator, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import StratifiedGroupKFold, check_cv, cross_val_score
from sklearn.svm import SVC
from sklearn.utils import Tags, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cvi_batch.learning.splits import checked_groups
from cvi_batch.learning.standardising import Standardiser


def memberships(x: np.ndarray, y: np.ndarray, fuzzifier: float = 2) -> np.ndarray:
    """(sample, feature, class): how near each value lies to each class's mean. Sums to 1 over classes."""
    z = Standardiser.of(x, constant=1e-12)(x)
    centres = np.stack([z[y == label].mean(0) for label in np.unique(y)], axis=1)
    distance = np.abs(z[..., None] - centres) + 1e-9
    weights = (distance / distance.min(-1, keepdims=True)) ** (-2 / (fuzzifier - 1))
    return weights / weights.sum(-1, keepdims=True)


def _entropies(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """H(A, B) for each variable A of the first and B of the second. Both are (sample, variable, state)."""
    samples = len(first)
    table = first.reshape(samples, -1).T @ second.reshape(samples, -1) / samples
    return -xlogy(table, table).reshape(*first.shape[1:], *second.shape[1:]).sum((1, 3), dtype=float)


def _paired(variables: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Each variable and the (sample, state) `other` as one, whose states are the pairs of theirs."""
    return (variables[..., None] * other[:, None, None, :]).reshape(*variables.shape[:2], -1)


class _Criterion:
    """The terms of J, which are brought up to date as each feature is chosen. `h_...` are entropies."""

    def __init__(self, u: np.ndarray, y: np.ndarray) -> None:
        samples, count, _ = u.shape
        self.u = u.astype(np.float32)
        self.classes = (y[:, None] == np.unique(y)).astype(np.float32)[:, None]
        constant = np.ones((samples, 1, 1), np.float32)
        self.h_alone = _entropies(constant, self.u)[0]
        self.h_class = _entropies(constant, self.classes)[0, 0]
        self.h_with_class = _entropies(self.classes, self.u)[0]
        self.h_pair = np.zeros((count, count))  # a feature's row is filled in when it is chosen
        self.relevance = self.h_alone + self.h_class - self.h_with_class
        self.first_order = np.zeros(count)  # the sum over j of I(X;Xj|C) - I(X;Xj)
        self.second_order = np.zeros(count)  # the sum over i != j of I(X;Xi|Xj)
        self.chosen: list[int] = []
        self.left = np.arange(count)

    def scores(self) -> np.ndarray:
        """J of each feature that is left."""
        count = len(self.chosen)
        pairs = count * (count - 1)
        return (self.relevance + self.first_order / max(count, 1) - self.second_order / max(pairs, 1))[self.left]

    def choose(self, j: int) -> None:
        self.left = self.left[self.left != j]
        self.h_pair[j] = _entropies(self.u[:, [j]], self.u)[0]
        self.first_order[self.left] += self._first_order_with(j)
        if self.chosen:
            self.second_order[self.left] += self._second_order_with(j)
        self.chosen.append(j)

    def _first_order_with(self, j: int) -> np.ndarray:
        """I(X;Xj|C) - I(X;Xj)"""
        h_triple = _entropies(_paired(self.classes, self.u[:, j]), self.u[:, self.left])[0]
        given_class = self.h_with_class[self.left] + self.h_with_class[j] - self.h_class - h_triple
        return given_class - (self.h_alone[self.left] + self.h_alone[j] - self.h_pair[j, self.left])

    def _second_order_with(self, j: int) -> np.ndarray:
        """I(X;Xi|Xj) + I(X;Xj|Xi), summed over each earlier Xi. Both rest on H(X, Xi, Xj)."""
        chosen, left = np.array(self.chosen), self.left
        h_triple = _entropies(_paired(self.u[:, chosen], self.u[:, j]), self.u[:, left])
        in_both = self.h_pair[chosen, j, None] - h_triple
        rest = self.h_pair[j, left] - self.h_alone[j] + self.h_pair[np.ix_(chosen, left)] - self.h_alone[chosen, None]
        return (2 * in_both + rest).sum(0)


def forward_search(u: np.ndarray, y: np.ndarray, size: int, depth: int = 100) -> tuple[np.ndarray, np.ndarray]:
    """The first `size` features in the order chosen, and each one's score when it was. `u` are `memberships`.

    With C the class, and Xi and Xj the features chosen so far, the next is the X with the highest

        J(X) = I(X;C) - mean_j I(X;Xj) + mean_j I(X;Xj|C) - mean_{i != j} I(X;Xi|Xj)

    The cost is cubic, so once `depth` features are chosen the rest are taken in order of their J at that point.
    """
    criterion = _Criterion(u, y)
    best_scores = []
    for _ in range(min(size - 1, depth)):
        scores = criterion.scores()
        best_scores.append(scores.max())
        criterion.choose(int(criterion.left[scores.argmax()]))
    scores = criterion.scores()
    rest = np.argsort(-scores, kind="stable")[: size - len(criterion.chosen)]
    return np.append(criterion.chosen, criterion.left[rest]).astype(int), np.append(best_scores, scores[rest])


class HighOrderSelector(SelectorMixin, BaseEstimator):
    """Keep the features that say most about the class and least about each other, as `forward_search` finds them.

    Parameters
    ----------
    size
        How many features to keep. Given several sizes, it keeps the one at which `estimator` scores best.
    fuzzifier
        Above 1. The nearer to 1, the crisper the memberships.
    depth
        How many features are chosen one at a time. The rest are ranked at once.
    estimator, cv
        What chooses among the sizes, a linear SVM by default, and how it is cross-validated. A number of folds
        keeps together the `groups` that `fit` is given.

    Attributes
    ----------
    order_, scores_
        The features in the order chosen, and each one's score when it was.
    size_
        How many of them are kept.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> x, y = load_iris(return_X_y=True)
    >>> HighOrderSelector(2).fit_transform(x, y).shape
    (150, 2)
    """

    __metadata_request__fit: ClassVar = {"groups": True}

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

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` names each row's patient. It matters only where there are several sizes."""
        self._check_parameters()
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        sizes = np.unique(np.minimum(self.size, X.shape[1]))
        self.order_, self.scores_ = forward_search(memberships(X, y, self.fuzzifier), y, sizes[-1], self.depth)
        self.size_ = int(self._best_size(sizes, X, y, groups) if len(sizes) > 1 else sizes[0])
        return self

    def _check_parameters(self) -> None:
        check_scalar(np.size(self.size), "The number of sizes", Integral, min_val=1)
        for size in np.ravel(self.size):
            check_scalar(size, "size", Integral, min_val=1)
        check_scalar(self.fuzzifier, "fuzzifier", Real, min_val=1, include_boundaries="neither")
        check_scalar(self.depth, "depth", Integral, min_val=0)

    def _best_size(self, sizes: np.ndarray, x: np.ndarray, y: np.ndarray, groups: Any) -> int:
        estimator = SVC(kernel="linear") if self.estimator is None else self.estimator
        groups = checked_groups(groups, y)
        if groups is not None and isinstance(self.cv, Integral):
            splitter = StratifiedGroupKFold(self.cv)
        else:
            splitter = check_cv(self.cv, y, classifier=is_classifier(estimator))
        splits = list(splitter.split(x, y, groups))
        scores = [cross_val_score(estimator, x[:, self.order_[:size]], y, cv=splits).mean() for size in sizes]
        return sizes[np.argmax(scores)]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.order_[: self.size_])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
