"""Standardise, select, fit an SVM and calibrate it: the classifier used for patches and for photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvi_batch.errors import InputError
from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.calibration import calibrated, fit_calibration
from cvi_batch.learning.svm import Svm, decisions

OUTLIER = 5  # standard deviations; polynomial kernels blow up beyond the training range
SELECTION_ROWS = 600


@dataclass(frozen=True)
class Classifier:
    svm: Svm
    keep: Sequence[float] = ()  # shares of the features to choose between; none means no selection
    balanced: bool = False  # calibrate as if all classes were equally common
    tied: bool = False  # calibrate by a temperature alone; for one-vs-all
    standardise: bool = True
    whiten: float = 0  # from 0 to 0.5: how far to even out the variance of correlated features

    def fit(self, x: np.ndarray, y: np.ndarray, folds: np.ndarray, seed: int) -> tuple[Arrays, dict[int, Arrays]]:
        """The classifier fitted on all rows, and for each fold the one fitted without it."""
        classes = np.unique(y)
        if len(classes) < 2 or len(np.unique(folds)) < 2:
            raise InputError("Training needs at least two classes, and photos of several patients in each.")
        shared = standardiser(x) if self.standardise else {}
        if self.keep:
            selected = self._select(standardised(shared, x), y, folds, seed)
            shared = {name: array[selected] for name, array in shared.items()}
        if self.whiten:
            variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(standardised(shared, x).T)))
            gains = (variances + 0.1) ** -self.whiten
            shared["rotation"] = (axes * gains / np.sqrt(np.mean(variances * gains**2) + 1e-12)).astype(np.float32)
        x = standardised(shared, x)
        machines = {int(k): self.svm.fit(x[folds != k], y[folds != k], classes) for k in np.unique(folds)}
        whole = self.svm.fit(x, y, classes)
        scores = np.empty((len(x), len(whole["bias"])))
        for fold, machine in machines.items():
            scores[folds == fold] = decisions(machine, x[folds == fold])
        shared["calibration"] = fit_calibration(scores, y, self.balanced, self.tied)
        return shared | {"svm": whole}, {fold: shared | {"svm": svm} for fold, svm in machines.items()}

    def _select(self, x: np.ndarray, y: np.ndarray, folds: np.ndarray, seed: int) -> np.ndarray:
        from cvi_batch.learning.selection import HighOrderSelector

        rows = np.random.default_rng(seed).permutation(len(x))[:SELECTION_ROWS]
        x, y, folds = x[rows], y[rows], folds[rows]
        splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]
        splits = [(train, test) for train, test in splits if len(set(y[train])) > 1]
        sizes = [max(1, round(share * x.shape[1])) for share in self.keep]
        selector = HighOrderSelector(
            sizes if splits else max(sizes),
            depth=100 if x.shape[1] <= 100 else 8,
            estimator=self.svm.estimator(max(sizes)),
            cv=splits,
        )
        return selector.fit(x, y).get_support(indices=True)


def standardiser(x: np.ndarray) -> Arrays:
    spread = x.std(0, dtype=float)
    scale = np.where(spread > 1e-6, spread, 1).astype(np.float32)
    return {"selected": np.arange(x.shape[1]), "mean": x.mean(0, dtype=float).astype(np.float32), "scale": scale}


def standardised(classifier: Arrays, x: np.ndarray) -> np.ndarray:
    if "mean" not in classifier:
        return x
    x = (x.take(classifier["selected"], 1) - classifier["mean"]) / classifier["scale"]
    x = np.clip(x, -OUTLIER, OUTLIER, out=x).astype(np.float32, copy=False)
    return x @ classifier["rotation"] if "rotation" in classifier else x


def probabilities(classifier: Arrays, x: np.ndarray, count: int) -> np.ndarray:
    """(sample, class) over classes 0 to `count` - 1."""
    return calibrated(classifier["calibration"], decisions(classifier["svm"], standardised(classifier, x)), count)
