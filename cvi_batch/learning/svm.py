"""Multi-class SVMs, fitted by scikit-learn and folded into matrix products.

A linear SVM is a weight vector and a quadratic one is a quadratic form, so neither keeps a training row.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np

from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.projection import squared_distances

Kernel = Literal["linear", "quadratic", "cubic", "rbf"]
Strategy = Literal["one-vs-one", "one-vs-all"]


@dataclass(frozen=True)
class Svm:
    kernel: Kernel = "linear"
    strategy: Strategy = "one-vs-one"
    c: float = 1.0
    gamma: float = 1.0  # divided by the number of features

    def estimator(self, features: int) -> Any:
        from sklearn.svm import SVC

        degree = {"quadratic": 2, "cubic": 3}.get(self.kernel)
        kernel = "poly" if degree else self.kernel
        return SVC(kernel=kernel, degree=degree or 3, coef0=1, gamma=self.gamma / features, C=self.c)

    def fit(self, x: np.ndarray, y: np.ndarray, classes: np.ndarray) -> Arrays:
        """One machine per pair of `classes`, or per class. Positive decisions favour the first."""
        if self.strategy == "one-vs-one":
            contests = [(y == first, y == second) for first, second in combinations(classes, 2)]
        else:
            contests = [(y == label, y != label) for label in classes]
        duals, bias = np.zeros((len(x), len(contests))), np.zeros(len(contests))
        # On long rows libsvm's own kernel is far slower than one matrix product.
        gram = kernel_matrix(self.kernel, self.gamma / x.shape[1], x, x).astype(float) if x.shape[1] > 256 else None
        for k, (wins, losses) in enumerate(contests):
            if not (wins.any() and losses.any()):  # a class that this fold lacks always loses
                bias[k] = int(wins.any()) - int(losses.any())
                continue
            rows = np.flatnonzero(wins | losses)
            machine = self.estimator(x.shape[1])
            if gram is None:
                machine.fit(x[rows], wins[rows])
            else:
                machine.set_params(kernel="precomputed").fit(gram[np.ix_(rows, rows)], wins[rows])
            duals[rows[machine.support_], k], bias[k] = machine.dual_coef_[0], machine.intercept_[0]
        used = duals.any(1)
        if self.kernel == "linear":
            folded = {"weights": x.T @ duals.astype(x.dtype)}
        else:
            folded = self._fold(x[used].astype(float), duals[used], self.gamma / x.shape[1])
        return {name: np.asarray(array, np.float32) for name, array in (folded | {"bias": bias}).items()}

    def _fold(self, support: np.ndarray, duals: np.ndarray, gamma: float) -> Arrays:
        if self.kernel == "quadratic":
            lifted = _lift(gamma * support)
            return {"forms": np.hstack([(lifted.T * dual) @ lifted for dual in duals.T])}
        return {self.kernel: support, "duals": duals, "gamma": gamma}


def _lift(x: np.ndarray) -> np.ndarray:
    return np.hstack([x, np.ones((len(x), 1), x.dtype)])


def decisions(svm: Arrays, x: np.ndarray) -> np.ndarray:
    """(sample, machine)"""
    if "weights" in svm:
        return x @ svm["weights"] + svm["bias"]
    if "forms" in svm:
        x = _lift(x)
        halves = (x @ svm["forms"]).reshape(len(x), len(svm["bias"]), x.shape[1])
        return (halves @ x[..., None])[..., 0] + svm["bias"]
    kernel: Kernel = "cubic" if "cubic" in svm else "rbf"
    return kernel_matrix(kernel, svm["gamma"], x, svm[kernel]) @ svm["duals"] + svm["bias"]


def kernel_matrix(kernel: Kernel, gamma: float, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if kernel == "rbf":
        return np.exp(-gamma * squared_distances(first, second))
    products = first @ second.T
    return products if kernel == "linear" else (gamma * products + 1) ** (2 if kernel == "quadratic" else 3)
