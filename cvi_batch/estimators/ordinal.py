"""The cascade that grades severity in `deep-semantic`, for scikit-learn."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np

from cvi_batch.estimators.calibrated import CalibratedOnFolds
from cvi_batch.estimators.parameters import check_positive, seed_of
from cvi_batch.methods.deep_semantic.ordinal import Cascade, fit_cascade, linear_svm


class OrdinalSvm(CalibratedOnFolds):
    """Ordered classes as a monotone cascade of linear SVMs, each calibrated on out-of-fold decisions.

    Each stage tells a class from those below it. A feature counts in the same direction in every stage, so more
    evidence never lowers the probability of "this class or worse".

    Parameters
    ----------
    order
        The labels, from mildest to worst. By default, that of an ordered pandas categorical, and otherwise sorted.
    direction
        1 if higher values are worse, as in `deep-semantic`, or -1; for all features, or as a list with one for each.
        `auto` takes the sign of each feature's covariance with the class's rank.
    evidence
        For any class but the mildest, the only columns that can raise a row to it, by name or number.
    C
        The cost of a row on the wrong side of the margin.
    cv
        The number of calibration folds, which keep together the `groups` that `fit` is given. Or a splitter that
        tests each row once.
    random_state
        It decides the folds.

    Attributes
    ----------
    classes_, order_
        The labels, sorted; and from mildest to worst.
    coef_, intercept_
        Row k gives the log odds of `order_[k + 1]` against the classes below it.

    Examples
    --------
    >>> ulcer_area = [[area] for area in range(30)]
    >>> risk = 10 * ["low"] + 10 * ["medium"] + 10 * ["high"]
    >>> svm = OrdinalSvm(["low", "medium", "high"], direction=1).fit(ulcer_area, risk)
    >>> svm.predict([[2], [15], [500]]).tolist()
    ['low', 'medium', 'high']
    """

    def __init__(
        self,
        order: Sequence[Any] | None = None,
        *,
        direction: Literal["auto"] | int | Sequence[int] = "auto",
        evidence: Mapping[Any, Sequence[str | int]] | None = None,
        C: float = 1.0,
        cv: Any = 5,
        random_state: Any = 0,
    ) -> None:
        self.order = order
        self.direction = direction
        self.evidence = evidence
        self.C = C
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` names each row's patient. Without it, rows are taken to be independent."""
        check_positive(self.C, "C")
        x, places = self._training_rows(X, y)
        order = self._whole_order(y)
        self.order_ = self.classes_[np.argsort([order.index(label) for label in self.classes_])]
        folds = self._folds(x, places, groups, seed_of(self.random_state))
        evidence = self._columns_of_stages(order)
        is_auto = isinstance(self.direction, str) and self.direction == "auto"
        signs = np.ones(x.shape[1]) if is_auto else self._given_signs()
        cascade = fit_cascade(x * signs, self._ranks()[places], folds, evidence, linear_svm(self.C), is_auto)
        self.coef_, self.intercept_ = cascade.weights.T * signs, cascade.bias
        return self

    def _probabilities(self, x: np.ndarray) -> np.ndarray:
        return Cascade(self.coef_.T, self.intercept_).probabilities(x)[:, self._ranks()]

    def _ranks(self) -> np.ndarray:
        """The place in `order_` of each of `classes_`."""
        return np.argsort(self.order_)

    def _whole_order(self, y: Any) -> list[Any]:
        """It may have labels that training lacks, as a fold can."""
        if self.order is None:
            is_ordered_categorical = getattr(getattr(y, "dtype", None), "ordered", False)
            return list(y.dtype.categories if is_ordered_categorical else self.classes_)
        order = list(self.order)
        if unclear := [label for label in self.classes_.tolist() if order.count(label) != 1]:
            raise ValueError(f"order must name each class once, which it does not do for {unclear}.")
        return order

    def _given_signs(self) -> np.ndarray:
        if np.shape(self.direction) not in ((), (self.n_features_in_,)) or not np.isin(self.direction, (1, -1)).all():
            raise ValueError(
                f"direction must be 'auto', 1, -1, or 1 or -1 for each of the {self.n_features_in_} features."
            )
        return np.broadcast_to(self.direction, self.n_features_in_).astype(float)

    def _columns_of_stages(self, order: list[Any]) -> list[np.ndarray]:
        evidence = self.evidence or {}
        if strangers := [label for label in evidence if label not in order[1:]]:
            raise ValueError(f"evidence names {strangers}, which are not classes above the mildest.")
        every_column = range(self.n_features_in_)
        numbers: dict[str | int, int] = {number: number for number in every_column}
        numbers |= {name: number for number, name in enumerate(getattr(self, "feature_names_in_", ()))}
        stages = []
        for label in self.order_[1:].tolist():
            columns = list(evidence.get(label, every_column))
            # True and False would pass for the columns 1 and 0.
            if not columns or np.asarray(columns).dtype == bool or not set(columns) <= numbers.keys():
                raise ValueError(f"evidence for {label!r} must be names or numbers of X's columns, not {columns}.")
            stages.append(np.unique([numbers[column] for column in columns]))
        return stages
