"""How good predictions are. A prediction of -1 is a refusal, and counts as wrong."""

import numpy as np

REFUSED = -1


def confusion(truth: np.ndarray, predicted: np.ndarray, count: int) -> np.ndarray:
    """Rows are true classes and columns predicted ones, with refusals in an extra last column."""
    table = np.zeros((count, count + 1), int)
    np.add.at(table, (truth, predicted), 1)
    return table


def measure(truth: np.ndarray, predicted: np.ndarray, p: np.ndarray | None, count: int = 0) -> tuple[dict, dict]:
    """Overall figures, and figures per class. Without probabilities, give the `count` of classes."""
    classes = np.arange(count if p is None else p.shape[1])
    true, called = truth[:, None] == classes, predicted[:, None] == classes
    macros, by_class = measure_parts(true, called, p)
    accuracy, chance = (truth == predicted).mean(), true.mean(0) @ called.mean(0)
    return {
        "accuracy": accuracy,
        "kappa": (accuracy - chance) / (1 - chance) if chance < 1 else np.nan,
    } | macros, by_class


def measure_parts(true: np.ndarray, called: np.ndarray, p: np.ndarray | None) -> tuple[dict, dict]:
    """Macro means, and figures for each column of (row, class or label) tables. One that has no value is NaN."""
    from scipy.stats import rankdata

    hits, positives, negatives = (true & called).sum(0), true.sum(0), (~true).sum(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        each = {
            "sensitivity": hits / positives,
            "specificity": (~true & ~called).sum(0) / negatives,
            "precision": hits / called.sum(0),
            "f1": 2 * hits / (positives + called.sum(0)),
        }
        if p is not None:  # by ranks, since a hierarchy has hundreds of classes and each split needs them all
            ranks = (rankdata(p, axis=0) * true).sum(0)
            each["auc"] = (ranks - positives * (positives + 1) / 2) / (positives * negatives)
            precision = rankdata(np.where(true, -p, np.inf), "max", axis=0) / rankdata(-p, "max", axis=0)
            each["average_precision"] = (precision * true).sum(0) / positives
    names = {"f1_macro": "f1", "auc_macro": "auc", "mean_average_precision": "average_precision"}
    names |= {"sensitivity_macro": "sensitivity", "specificity_macro": "specificity"}
    return {name: summarise(each[part], 0)[0] for name, part in names.items() if part in each}, each


def reliability(confidence: np.ndarray, correct: np.ndarray, bins: int = 10) -> np.ndarray:
    """Rows of (mean confidence, accuracy, count) for each occupied confidence bin."""
    place = np.minimum(confidence * bins, bins - 1).astype(int)
    members = [place == k for k in np.unique(place)]
    return np.array([(confidence[m].mean(), correct[m].mean(), m.sum()) for m in members]).reshape(-1, 3)


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The expected gap between the top probability and accuracy, over ten equal bins."""
    stated, actual, counts = reliability(confidence, correct).T
    return float(np.abs(stated - actual) @ counts / counts.sum()) if len(counts) else np.nan


def summarise(values: np.ndarray, test_to_train: float) -> tuple[float, float]:
    """The mean over splits, and the half-width of its 95% interval.

    Splits share their images, so more repeats do not bring certainty. This is Nadeau and Bengio's
    corrected resampled t interval, which allows for that.
    """
    from scipy.stats import t

    values = values[~np.isnan(values)]
    n = len(values)
    if n < 2:
        return float(values[0]) if n else np.nan, np.nan
    return float(values.mean()), float(t.ppf(0.975, n - 1) * np.sqrt((1 / n + test_to_train) * values.var(ddof=1)))
