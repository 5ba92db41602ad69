"""The methods' calibrated SVM, for scikit-learn."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, Self, get_args

import numpy as np
from sklearn.utils import check_scalar

from cvi_batch.estimators.calibrated import CalibratedOnFolds
from cvi_batch.estimators.parameters import check_choice, check_positive, seed_of
from cvi_batch.learning.classifier import Classifier, FittedClassifier
from cvi_batch.learning.fitted import from_arrays, to_arrays
from cvi_batch.learning.svm import Kernel, Strategy, Svm

CalibrationKind = Literal["logistic", "temperature"]


class CalibratedSvm(CalibratedOnFolds):
    """Standardise, select and fit an SVM, whose probabilities are calibrated on out-of-fold decisions.

    Parameters
    ----------
    kernel
        `linear`, `quadratic`, `cubic` or `rbf`. The first two keep no training row.
    strategy
        `one-vs-one` or `one-vs-all`.
    C
        The cost of a row on the wrong side of the margin.
    gamma
        The kernel's scale, which is divided by the number of features.
    standardise
        Give each feature a mean of 0 and a spread of 1, and clip it at 5. `keep` and `whiten` need this.
    keep
        The share of the features that `HighOrderSelector` keeps, or several to choose between. By default, all.
    whiten
        From 0 to 0.5: how far to even out the variance of correlated features.
    calibration
        `logistic` regression on every machine's decisions. Or, for `one-vs-all`, one `temperature` and a bias for
        each class, which takes far fewer rows.
    balanced
        Give probabilities as if all classes were equally common.
    cv
        The number of calibration folds, which keep together the `groups` that `fit` is given. Or a splitter that
        tests each row once.
    random_state
        It decides the folds, and which rows the selector sees.

    Attributes
    ----------
    classes_
        The labels, sorted.
    classifier_
        The scaling, the SVM and the calibration, as a model file holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> x, y = load_iris(return_X_y=True)
    >>> patients = [row // 2 for row in range(150)]
    >>> CalibratedSvm("quadratic").fit(x, y, groups=patients).predict(x[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """

    def __init__(
        self,
        kernel: Kernel = "linear",
        *,
        strategy: Strategy = "one-vs-one",
        C: float = 1.0,
        gamma: float = 1.0,
        standardise: bool = True,
        keep: float | Sequence[float] = (),
        whiten: float = 0.0,
        calibration: CalibrationKind = "logistic",
        balanced: bool = False,
        cv: Any = 5,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.strategy = strategy
        self.C = C
        self.gamma = gamma
        self.standardise = standardise
        self.keep = keep
        self.whiten = whiten
        self.calibration = calibration
        self.balanced = balanced
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` names each row's patient. Without it, rows are taken to be independent."""
        self._check_parameters()
        classifier = Classifier(
            Svm(self.kernel, self.strategy, self.C, self.gamma),
            keep=np.ravel(self.keep).tolist(),
            balanced=self.balanced,
            tied=self.calibration == "temperature",
            standardise=self.standardise,
            whiten=self.whiten,
        )
        X, y = self._training_rows(X, y)
        seed = seed_of(self.random_state)
        self.classifier_ = classifier.fit(X, y, self._folds(X, y, groups, seed), seed)
        self._precise = _in_double_precision(self.classifier_)
        return self

    def _check_parameters(self) -> None:
        check_choice(self.kernel, "kernel", get_args(Kernel))
        check_choice(self.strategy, "strategy", get_args(Strategy))
        check_choice(self.calibration, "calibration", get_args(CalibrationKind))
        check_positive(self.C, "C")
        check_positive(self.gamma, "gamma")
        check_scalar(self.whiten, "whiten", Real, min_val=0, max_val=0.5)
        for share in np.ravel(self.keep):
            check_scalar(share, "keep", Real, min_val=0, max_val=1, include_boundaries="right")
        if self.calibration == "temperature" and self.strategy != "one-vs-all":
            raise ValueError("calibration='temperature' needs a decision for each class: use strategy='one-vs-all'.")
        if not self.standardise and (np.size(self.keep) or self.whiten):
            raise ValueError("keep and whiten need standardise=True.")

    def _probabilities(self, x: np.ndarray) -> np.ndarray:
        return self._precise.probabilities(x, len(self.classes_))


def _in_double_precision(classifier: FittedClassifier) -> FittedClassifier:
    """In single precision, a row's probabilities would vary in the seventh digit with the rows beside it."""
    arrays = to_arrays(classifier)
    widened = {name: array.astype(float) for name, array in arrays.items() if array.dtype == np.float32}
    return from_arrays(FittedClassifier, arrays | widened)
