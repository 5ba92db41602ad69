"""Standardise, select, fit an SVM and calibrate it: the classifier used for patches and for photos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cvi_batch.errors import InputError
from cvi_batch.learning.calibration import Calibration, fit_calibration
from cvi_batch.learning.fitted import Inline
from cvi_batch.learning.splits import folds_to_test
from cvi_batch.learning.standardising import Scaling
from cvi_batch.learning.svm import FittedSvm, Svm

SELECTION_ROWS = 600


@dataclass(frozen=True)
class FittedClassifier:
    scaling: Inline[Scaling | None]
    svm: FittedSvm
    calibration: Calibration

    def probabilities(self, x: np.ndarray, count: int) -> np.ndarray:
        """(sample, class) over classes 0 to `count` - 1."""
        z = self.scaling(x) if self.scaling else x
        return self.calibration.probabilities(self.svm.decisions(z), count)


@dataclass(frozen=True)
class Classifier:
    svm: Svm
    keep: Sequence[float] = ()  # shares of the features to choose between; none means no selection
    balanced: bool = False  # calibrate as if all classes were equally common
    tied: bool = False  # calibrate by a temperature alone; for one-vs-all
    standardise: bool = True  # selection and whitening need it
    whiten: float = 0  # from 0 to 0.5: how far to even out the variance of correlated features

    def fit(self, x: np.ndarray, y: np.ndarray, folds: np.ndarray, seed: int) -> FittedClassifier:
        """`folds` has each row's fold, within which it is held out for selection and calibration."""
        return self.fit_with_folds(x, y, folds, seed)[0]

    def fit_with_folds(
        self, x: np.ndarray, y: np.ndarray, folds: np.ndarray, seed: int
    ) -> tuple[FittedClassifier, dict[int, FittedClassifier]]:
        """The classifier fitted on all rows, and for each fold the one whose SVM was fitted without it."""
        classes = np.unique(y)
        if len(classes) < 2 or len(np.unique(folds)) < 2:
            raise InputError("Training needs at least two classes, and photos of several patients in each.")
        scaling = self._fit_scaling(x, y, folds, seed) if self.standardise else None
        z = scaling(x) if scaling else x
        svm = self.svm.fit(z, y, classes)
        without = {int(fold): self.svm.fit(z[folds != fold], y[folds != fold], classes) for fold in np.unique(folds)}
        held_out = np.empty((len(z), len(svm.bias)))
        for fold, unacquainted in without.items():
            held_out[folds == fold] = unacquainted.decisions(z[folds == fold])
        whole = FittedClassifier(scaling, svm, fit_calibration(held_out, y, self.balanced, self.tied))
        return whole, {fold: replace(whole, svm=unacquainted) for fold, unacquainted in without.items()}

    def _fit_scaling(self, x: np.ndarray, y: np.ndarray, folds: np.ndarray, seed: int) -> Scaling:
        scaling = Scaling.of(x)
        if self.keep:
            scaling = scaling.keeping(self._select(scaling(x), y, folds, seed))
        return scaling.whitened(x, self.whiten) if self.whiten else scaling

    def _select(self, x: np.ndarray, y: np.ndarray, folds: np.ndarray, seed: int) -> np.ndarray:
        from cvi_batch.learning.selection import HighOrderSelector

        rows = np.random.default_rng(seed).permutation(len(x))[:SELECTION_ROWS]
        splits = folds_to_test(folds[rows], y[rows])
        sizes = [max(1, round(share * x.shape[1])) for share in self.keep]
        selector = HighOrderSelector(
            sizes if splits else max(sizes),
            depth=100 if x.shape[1] <= 100 else 8,  # the search is cubic in its depth
            estimator=self.svm.estimator(max(sizes)),
            cv=splits,
        )
        return selector.fit(x[rows], y[rows]).get_support(indices=True)
