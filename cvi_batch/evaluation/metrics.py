"""How good predictions are. A prediction of -1 is a refusal, and counts as wrong."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

REFUSED = -1
BINS = 10  # of confidence
MACROS = {
    "f1_macro": "f1",
    "auc_macro": "auc",
    "mean_average_precision": "average_precision",
    "sensitivity_macro": "sensitivity",
    "specificity_macro": "specificity",
}


class Measures(NamedTuple):
    """A figure that cannot be measured, such as the sensitivity for a class with no test, is NaN."""

    overall: dict[str, float]
    by_column: dict[str, np.ndarray]  # for each class or label


class Reliability(NamedTuple):
    """For each bin of confidence that has any tests."""

    stated: np.ndarray
    actual: np.ndarray
    tests: np.ndarray


def confusion(truth: np.ndarray, predicted: np.ndarray, count: int) -> np.ndarray:
    """Rows are true classes and columns predicted ones, with refusals in an extra last column."""
    if not len(truth):
        return np.zeros((count, count + 1), int)
    return metrics.confusion_matrix(truth, predicted, labels=[*range(count), REFUSED])[:-1]


def measure(truth: np.ndarray, predicted: np.ndarray, count: int, p: np.ndarray | None = None) -> Measures:
    """Of so many classes. Without probabilities, the figures that need them are left out."""
    classes = np.arange(count)
    parts = measure_parts(truth[:, None] == classes, predicted[:, None] == classes, p)
    is_one_class = len({*truth, *predicted}) == 1
    kappa = np.nan if is_one_class else metrics.cohen_kappa_score(truth, predicted)
    return Measures({"accuracy": np.mean(truth == predicted), "kappa": kappa} | parts.overall, parts.by_column)


def measure_parts(true: np.ndarray, called: np.ndarray, p: np.ndarray | None = None) -> Measures:
    """Of (test, class or label) tables, each column by itself, and their macro means."""
    if true.shape[1] == 1:  # scikit-learn would take one column for two classes
        counts = metrics.confusion_matrix(true[:, 0], called[:, 0], labels=[False, True])[None]
    else:
        counts = metrics.multilabel_confusion_matrix(true, called)
    (true_negatives, false_positives), (misses, hits) = counts.transpose(1, 2, 0)
    with np.errstate(invalid="ignore"):
        by_column = {
            "sensitivity": hits / (hits + misses),
            "specificity": true_negatives / (true_negatives + false_positives),
            "precision": hits / (hits + false_positives),
            "f1": 2 * hits / (2 * hits + misses + false_positives),
        }
    if p is not None:
        by_column["auc"] = _for_columns(metrics.roc_auc_score, true, p, true.any(0) & ~true.all(0))
        by_column["average_precision"] = _for_columns(metrics.average_precision_score, true, p, true.any(0))
    macros = {name: mean_of_measured(by_column[figure]) for name, figure in MACROS.items() if figure in by_column}
    return Measures(macros, by_column)


def mean_of_measured(values: np.ndarray) -> float:
    measured = values[~np.isnan(values)]
    return float(measured.mean()) if len(measured) else np.nan


def _for_columns(metric: Callable[..., float], true: np.ndarray, p: np.ndarray, defined: Any) -> np.ndarray:
    return np.array([metric(true[:, k], p[:, k]) if defined[k] else np.nan for k in range(true.shape[1])])


def reliability(confidence: np.ndarray, correct: np.ndarray) -> Reliability:
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    _, place, tests = np.unique(bins, return_inverse=True, return_counts=True)
    return Reliability(np.bincount(place, confidence) / tests, np.bincount(place, correct) / tests, tests)


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The expected gap between the top probability and accuracy. scikit-learn's curve lacks the bins' sizes."""
    stated, actual, tests = reliability(confidence, correct)
    return float(np.abs(stated - actual) @ tests / tests.sum()) if len(tests) else np.nan
