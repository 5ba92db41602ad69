"""How good predictions are. A prediction of -1 is a refusal, and counts as wrong."""

import numpy as np

REFUSED = -1


def confusion(truth: np.ndarray, predicted: np.ndarray, count: int) -> np.ndarray:
    """Rows are true classes and columns predicted ones, with refusals in an extra last column."""
    table = np.zeros((count, count + 1), int)
    np.add.at(table, (truth, predicted), 1)
    return table


def measure(truth: np.ndarray, predicted: np.ndarray, p: np.ndarray) -> tuple[dict, dict]:
    """Overall figures, and figures per class. One that these rows cannot give is NaN."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    count = p.shape[1]
    table = confusion(truth, predicted, count)
    right, true, called = table.diagonal(), table.sum(1), table.sum(0)[:count]
    chance = true @ called / len(truth) ** 2
    ranked = (true > 0) & (true < len(truth))
    with np.errstate(invalid="ignore", divide="ignore"):
        by_class = {
            "sensitivity": right / true,
            "specificity": 1 - (called - right) / (len(truth) - true),
            "precision": right / called,
            "f1": 2 * right / (true + called),
        }
        accuracy = right.sum() / len(truth)
        overall = {"accuracy": accuracy, "kappa": (accuracy - chance) / (1 - chance)}
    for name, score in (("auc", roc_auc_score), ("average_precision", average_precision_score)):
        by_class[name] = np.array([score(truth == k, p[:, k]) if ranked[k] else np.nan for k in range(count)])
    for name, part in (
        ("f1_macro", "f1"),
        ("auc_macro", "auc"),
        ("mean_average_precision", "average_precision"),
    ):
        overall[name] = summarise(by_class[part], 0)[0]
    return overall, by_class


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
    return float(values.mean()), float(
        t.ppf(0.975, n - 1) * np.sqrt((1 / n + test_to_train) * values.var(ddof=1))
    )
