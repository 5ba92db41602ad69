"""Multi-class SVMs, fitted by scikit-learn and folded into matrix products.

A linear SVM is a weight vector and a quadratic one is a quadratic form, so neither keeps a training row. Each is
several two-class machines, and its `decisions` are (sample, machine).
"""

import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np

from cvi_batch.learning.projection import squared_distances

Kernel = Literal["linear", "quadratic", "cubic", "rbf"]
Strategy = Literal["one-vs-one", "one-vs-all"]
DEGREES = {"quadratic": 2, "cubic": 3}
MANY_ROWS = 6000  # past this a linear SVM goes to liblinear, since libsvm's cost grows as the square of the rows
LONG_ROW = 256  # with more features than this, libsvm's own kernel is far slower than one matrix product


@dataclass(frozen=True)
class LinearSvm:
    weights: np.ndarray  # (feature, machine)
    bias: np.ndarray

    def decisions(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weights + self.bias


@dataclass(frozen=True)
class QuadraticSvm:
    forms: np.ndarray  # each machine's square matrix, side by side
    bias: np.ndarray

    def decisions(self, x: np.ndarray) -> np.ndarray:
        """x' F x for each form F."""
        x = _with_ones(x)
        halves = (x @ self.forms).reshape(len(x), len(self.bias), x.shape[1])
        return (halves @ x[..., None])[..., 0] + self.bias


@dataclass(frozen=True)
class _KernelSvm:
    duals: np.ndarray  # (support vector, machine)
    gamma: np.ndarray
    bias: np.ndarray


@dataclass(frozen=True)
class CubicSvm(_KernelSvm):
    cubic: np.ndarray  # the support vectors. Their name in a model file says which kernel it is

    def decisions(self, x: np.ndarray) -> np.ndarray:
        return kernel_matrix("cubic", self.gamma, x, self.cubic) @ self.duals + self.bias


@dataclass(frozen=True)
class RbfSvm(_KernelSvm):
    rbf: np.ndarray  # the support vectors

    def decisions(self, x: np.ndarray) -> np.ndarray:
        return kernel_matrix("rbf", self.gamma, x, self.rbf) @ self.duals + self.bias


FittedSvm = LinearSvm | QuadraticSvm | CubicSvm | RbfSvm


@dataclass(frozen=True)
class Svm:
    kernel: Kernel = "linear"
    strategy: Strategy = "one-vs-one"
    c: float = 1.0
    gamma: float = 1.0  # divided by the number of features

    def estimator(self, features: int) -> Any:
        from sklearn.svm import SVC

        kernel = "poly" if self.kernel in DEGREES else self.kernel
        return SVC(kernel=kernel, degree=DEGREES.get(self.kernel, 3), coef0=1, gamma=self.gamma / features, C=self.c)

    def fit(self, x: np.ndarray, y: np.ndarray, classes: np.ndarray) -> FittedSvm:
        """One machine per pair of `classes`, or per class. Positive decisions favour the first."""
        if self.strategy == "one-vs-one":
            contests = [(y == first, y == second) for first, second in combinations(classes, 2)]
        else:
            contests = [(y == label, y != label) for label in classes]
        if self.kernel == "linear" and len(x) > MANY_ROWS:
            machines = [self._fit_by_liblinear(x, wins, losses) for wins, losses in contests]
            weights, biases = zip(*machines, strict=True)
            return LinearSvm(_single(np.transpose(weights)), _single(np.array(biases)))
        return self._fit_by_libsvm(x, contests)

    def _fit_by_liblinear(self, x: np.ndarray, wins: np.ndarray, losses: np.ndarray) -> tuple[np.ndarray, float]:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.svm import LinearSVC

        if not (wins.any() and losses.any()):
            return np.zeros(x.shape[1]), _walkover(wins, losses)
        rows = wins | losses
        machine = LinearSVC(C=self.c, loss="hinge", dual=True, intercept_scaling=10, tol=0.01, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it is near enough by then
            machine.fit(x[rows], wins[rows])
        return machine.coef_[0], machine.intercept_[0]

    def _fit_by_libsvm(self, x: np.ndarray, contests: list[tuple[np.ndarray, np.ndarray]]) -> FittedSvm:
        features = x.shape[1]
        gram = kernel_matrix(self.kernel, self.gamma / features, x, x).astype(float) if features > LONG_ROW else None
        duals = np.zeros((len(x), len(contests)))
        bias = np.zeros(len(contests))
        for k, (wins, losses) in enumerate(contests):
            if not (wins.any() and losses.any()):
                bias[k] = _walkover(wins, losses)
                continue
            rows = np.flatnonzero(wins | losses)
            machine = self.estimator(features)
            if gram is None:
                machine.fit(x[rows], wins[rows])
            else:
                machine.set_params(kernel="precomputed").fit(gram[np.ix_(rows, rows)], wins[rows])
            duals[rows[machine.support_], k] = machine.dual_coef_[0]
            bias[k] = machine.intercept_[0]
        return self._folded(x, duals, _single(bias))

    def _folded(self, x: np.ndarray, duals: np.ndarray, bias: np.ndarray) -> FittedSvm:
        if self.kernel == "linear":
            return LinearSvm(_single(x.T @ duals.astype(x.dtype)), bias)
        is_support = duals.any(1)
        support, duals = x[is_support].astype(float), duals[is_support]
        gamma = self.gamma / x.shape[1]
        if self.kernel == "quadratic":
            lifted = _with_ones(gamma * support)
            return QuadraticSvm(_single(np.hstack([(lifted.T * dual) @ lifted for dual in duals.T])), bias)
        kind = CubicSvm if self.kernel == "cubic" else RbfSvm
        return kind(_single(duals), _single(gamma), bias, _single(support))


def _walkover(wins: np.ndarray, losses: np.ndarray) -> int:
    """The decision where a side has no rows: a class that this fold lacks always loses."""
    return int(wins.any()) - int(losses.any())


def kernel_matrix(kernel: Kernel, gamma: float | np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if kernel == "rbf":
        return np.exp(-gamma * squared_distances(first, second))
    products = first @ second.T
    return products if kernel == "linear" else (gamma * products + 1) ** DEGREES[kernel]


def _with_ones(x: np.ndarray) -> np.ndarray:
    return np.hstack([x, np.ones((len(x), 1), x.dtype)])


def _single(values: float | np.ndarray) -> np.ndarray:
    return np.asarray(values, np.float32)
