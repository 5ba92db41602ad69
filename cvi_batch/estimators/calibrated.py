"""What both SVMs share: labels of any kind, and the folds whose held-out decisions calibrate them."""

import warnings
from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.utils import check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cvi_batch.learning.splits import assign_folds, checked_groups


class CalibratedOnFolds(ClassifierMixin, BaseEstimator, ABC):
    # With metadata routing on, the groups of an outer split reach `fit` unasked.
    __metadata_request__fit: ClassVar = {"groups": True}

    cv: Any

    @abstractmethod
    def _probabilities(self, x: np.ndarray) -> np.ndarray: ...

    def predict_proba(self, X: Any) -> np.ndarray:
        """(row, class), in the order of `classes_`."""
        check_is_fitted(self)
        return self._probabilities(validate_data(self, X, dtype=np.float64, reset=False))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def _training_rows(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The checked rows, and each one's place in `classes_`, which this sets."""
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(y)
        classes, places = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"Fitting needs at least two classes, and y has one class: {classes.item()!r}.")
        self.classes_ = classes
        return X, places

    def _folds(self, x: np.ndarray, y: np.ndarray, groups: Any, seed: int) -> np.ndarray:
        """The fold in which each row is held out."""
        groups = checked_groups(groups, y)
        if isinstance(self.cv, Integral):
            count = check_scalar(self.cv, "cv", Integral, min_val=2)
            folds = assign_folds(y, np.arange(len(y)) if groups is None else groups, count, seed)
        else:
            folds = _as_folds(list(check_cv(self.cv, y, classifier=True).split(x, y, groups)), len(y))
        if len(set(folds)) < 2:
            raise ValueError("Calibration needs at least two folds, so a class must have rows in several groups.")
        if rare := [label for place, label in enumerate(self.classes_.tolist()) if len(set(folds[y == place])) < 2]:
            warnings.warn(f"Each of the classes {rare} lies in one fold, so it cannot be calibrated.", stacklevel=3)
        return folds


def _as_folds(splits: list[tuple[np.ndarray, np.ndarray]], rows: int) -> np.ndarray:
    folds = np.zeros(rows, int)
    times_tested = np.zeros(rows, int)
    for fold, (_, test) in enumerate(splits):
        folds[test] = fold
        times_tested[test] += 1
    trains_on_the_rest = all(len(train) + len(test) == rows for train, test in splits)
    if (times_tested != 1).any() or not trains_on_the_rest:
        raise ValueError("cv must test each row once and train on all the others, as StratifiedGroupKFold does.")
    return folds
