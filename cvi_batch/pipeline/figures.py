"""The results of all splits -> the figures in `metrics.json`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cvi_batch.learning.metrics import REFUSED, calibration_error, confusion, measure, summarise
from cvi_batch.methods.base import Method
from cvi_batch.pipeline.folds import Tested


def figures(
    results: Sequence[Tested], labels: np.ndarray, rows: np.ndarray, classes: Sequence[str], method: Method
) -> dict[str, Any]:
    """`labels` covers the store's rows, of which `rows` took part."""
    overall: dict[str, list[float]] = defaultdict(list)
    by_class: dict[str, list[np.ndarray]] = defaultdict(list)
    for result in results:
        truth = labels[result.split.test]
        whole, parts = measure(truth, result.predicted, result.probabilities)
        majority = np.bincount(labels[np.setdiff1d(rows, result.split.test)]).argmax()
        always = measure(truth, np.full_like(truth, majority), np.zeros_like(result.probabilities))[0]
        whole |= {"majority_accuracy": always["accuracy"], "majority_f1_macro": always["f1_macro"]}
        for name, value in whole.items():
            overall[name].append(value)
        for name, values in parts.items():
            by_class[name].append(values)
    truth = np.concatenate([labels[result.split.test] for result in results])
    predicted = np.concatenate([result.predicted for result in results])
    confidence = np.concatenate([result.probabilities.max(1) for result in results])
    flagged = np.array([bool(reason) for result in results for reason in result.reasons])
    graded = predicted != REFUSED
    test_share = len(truth) / len(results) / len(rows)

    def mean_and_interval(values: Mapping[str, Any]) -> dict[str, Any]:
        summary = {name: summarise(np.array(v), test_share / (1 - test_share)) for name, v in values.items()}
        intervals = {
            name: [max(mean - half, -1 if name == "kappa" else 0), min(mean + half, 1)] if half >= 0 else None
            for name, (mean, half) in summary.items()
        }
        return {name: mean for name, (mean, _) in summary.items()} | {"intervals": intervals}

    table = confusion(truth, predicted, len(classes))
    summary = mean_and_interval(overall) | {
        "calibration_error": calibration_error(confidence[graded], (predicted == truth)[graded]),
        "predictions": len(truth),
        "review": int((flagged & graded).sum()),
        "rejected": int((~graded).sum()),
        "classes": list(classes),
        "confusion": table[:, :-1].tolist(),
        "per_class": {
            name: {"images": int((labels[rows] == k).sum()), "rejected": int(table[k, -1])}
            | mean_and_interval({figure: np.array(values)[:, k] for figure, values in by_class.items()})
            for k, name in enumerate(classes)
        },
        "accuracy_by_split": overall["accuracy"],
        "concepts": _concepts(results, method),
        "selected": _selected(results),
    }
    if {"mild", "severe"} <= set(classes):
        severe = truth == classes.index("severe")
        missed = severe & (predicted == classes.index("mild"))
        summary["severe_called_mild"] = {
            "rate": missed.sum() / severe.sum() if severe.any() else None,
            "count": int(missed.sum()),
            "of": int(severe.sum()),
            "not_sent_to_review": int((missed & ~flagged).sum()),
        }
    return _plain(summary)


def _concepts(results: Sequence[Tested], method: Method) -> dict[str, Any]:
    """Patch-level accuracy for each scale, over the labelled patches that were tested."""
    tables = np.sum([result.patches for result in results], axis=0)
    return {
        str(scale): {
            "accuracy": table.trace() / table.sum(),
            "patches": int(table.sum()),
            "by_concept": {
                name: table[k, k] / table[k].sum() for k, name in enumerate(method.concepts) if table[k].any()
            },
        }
        for scale, table in zip(method.layout.scales, tables, strict=True)
        if table.any()
    }


def _selected(results: Sequence[Tested]) -> dict[str, dict[str, float]]:
    """For each classifier, the share of splits that kept each feature."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        for level, names in result.selected.items():
            counts[level].update(names)
    return {
        level: {name: n / len(results) for name, n in kept.most_common()} for level, kept in counts.items()
    }


def _plain(value: Any) -> Any:
    """As JSON holds it: Python numbers, and null for a figure that could not be measured."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_plain(inner) for inner in value]
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else round(float(value), 6)
    return value
