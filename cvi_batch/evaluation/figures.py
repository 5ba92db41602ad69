"""The results of all splits -> the figures in `metrics.json`."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvi_batch.evaluation.folds import Tested
from cvi_batch.evaluation.metrics import REFUSED, calibration_error, confusion, measure, measure_parts, summarise
from cvi_batch.learning.targets import Targets, levels
from cvi_batch.methods.base import Method

MOST_VALUES = 40  # of one manifest column; the rarer ones are pooled


@dataclass(frozen=True)
class Tests:
    """Every test of every split. `labels` covers the store's rows, of which `took_part` were split."""

    results: Sequence[Tested]
    labels: np.ndarray
    took_part: np.ndarray
    targets: Targets

    @cached_property
    def rows(self) -> np.ndarray:
        return np.concatenate([result.split.test for result in self.results])

    @cached_property
    def predicted(self) -> np.ndarray:
        return np.concatenate([result.predicted for result in self.results])

    @cached_property
    def probabilities(self) -> np.ndarray:
        return np.concatenate([result.probabilities for result in self.results])

    @cached_property
    def flagged(self) -> np.ndarray:
        return np.array([bool(reason) for result in self.results for reason in result.reasons])

    @property
    def truth(self) -> np.ndarray:
        return self.labels[self.rows]

    @property
    def graded(self) -> np.ndarray:
        return self.predicted != REFUSED

    @property
    def confidence(self) -> np.ndarray:
        return np.take_along_axis(self.probabilities, self.predicted[:, None], 1)[:, 0]

    @property
    def test_to_train(self) -> float:
        return 1 / (len(self.took_part) * len(self.results) / len(self.rows) - 1)

    def summary(self, splits: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        """Each figure's mean over the splits, and their intervals."""
        splits = list(splits)
        found = {name: summarise(np.array([split[name] for split in splits]), self.test_to_train) for name in splits[0]}
        intervals = {
            name: [max(mean - half, -1 if name == "kappa" else 0), min(mean + half, 1)] if half >= 0 else None
            for name, (mean, half) in found.items()
        }
        return {name: mean for name, (mean, _) in found.items()} | {"intervals": intervals}


def _measured(tests: Tests, result: Tested, merge: np.ndarray | None = None) -> tuple[dict, dict]:
    """One split's figures, beside the majority baseline's. `merge` takes classes to nodes of their hierarchy."""
    labels, predicted, p = tests.labels, result.predicted, result.probabilities
    if merge is not None:
        labels, p = merge.argmax(1)[labels], p @ merge
        predicted = np.where(predicted == REFUSED, REFUSED, p.argmax(1))
    truth = labels[result.split.test]
    majority = np.full_like(truth, np.bincount(labels[np.setdiff1d(tests.took_part, result.split.test)]).argmax())
    overall, by_class = measure(truth, predicted, p)
    always = measure(truth, majority, None, p.shape[1])[0]
    return overall | {"majority_accuracy": always["accuracy"], "majority_f1_macro": always["f1_macro"]}, by_class


def _by_name(tests: Tests, names: Sequence[str], has: np.ndarray, splits: Sequence[dict]) -> dict[str, Any]:
    return {
        name: {"images": int(has[tests.labels[tests.took_part], k].sum())}
        | tests.summary({figure: values[k] for figure, values in split.items()} for split in splits)
        for k, name in enumerate(names)
    }


def figures(tests: Tests, method: Method, inputs: np.ndarray) -> dict[str, Any]:
    classes, right = tests.targets.classes, tests.predicted == tests.truth
    overall, by_class = map(list, zip(*(_measured(tests, result) for result in tests.results), strict=True))
    table = confusion(tests.truth, tests.predicted, len(classes))
    per_class = _by_name(tests, classes, np.eye(len(classes), dtype=bool), by_class)
    extra: dict[str, Any] = {}
    if tests.targets.labels:
        extra["per_label"] = _multi_label(tests, overall)
    elif merges := levels(classes):
        extra["levels"] = {
            str(depth): {"classes": merge.shape[1]}
            | tests.summary(_measured(tests, result, merge)[0] for result in tests.results)
            for depth, merge in enumerate(merges, 1)
        }
    if {"mild", "severe"} <= set(classes):
        severe = tests.truth == classes.index("severe")
        missed = severe & (tests.predicted == classes.index("mild"))
        extra["severe_called_mild"] = {
            "rate": missed.sum() / severe.sum() if severe.any() else None,
            "count": int(missed.sum()),
            "of": int(severe.sum()),
            "not_sent_to_review": int((missed & ~tests.flagged).sum()),
        }
    rest = {
        "calibration_error": calibration_error(tests.confidence[tests.graded], right[tests.graded]),
        "predictions": len(right),
        "review": int((tests.flagged & tests.graded).sum()),
        "rejected": int((~tests.graded).sum()),
        "classes": list(classes),
        "confusion": table[:, :-1].tolist(),
        "per_class": {name: per_class[name] | {"rejected": int(table[k, -1])} for k, name in enumerate(classes)},
        "concepts": _concepts(tests.results, method),
        "selected": _selected(tests.results),
        "by_column": _by_column(tests.rows, right, inputs),
        "test_to_train": tests.test_to_train,
        "by_split": {name: [split[name] for split in overall] for name in ("accuracy", "f1_macro", "auc_macro")},
    }
    return plain(tests.summary(overall) | extra | rest)


def _multi_label(tests: Tests, overall: list[dict]) -> dict[str, Any]:
    """The figures of each label. In `overall`, macro means become those over labels."""
    parts, by_label = tests.targets.parts, []
    for result, split in zip(tests.results, overall, strict=True):
        truth, called = (
            parts[tests.labels[result.split.test]],
            parts[result.predicted] & (result.predicted != REFUSED)[:, None],
        )
        macros, figures_by_label = measure_parts(truth, called, tests.targets.reported(result.probabilities))
        commonest = parts[tests.labels[np.setdiff1d(tests.took_part, result.split.test)]].mean(0) > 0.5
        split |= {f"combination_{name}": split[name] for name in ("f1_macro", "auc_macro")} | macros
        split["majority_f1_macro"] = measure_parts(truth, np.broadcast_to(commonest, truth.shape), None)[0]["f1_macro"]
        by_label.append(figures_by_label)
    return _by_name(tests, tests.targets.labels, parts, by_label)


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
    return {level: {name: n / len(results) for name, n in kept.most_common()} for level, kept in counts.items()}


def _by_column(rows: np.ndarray, right: np.ndarray, inputs: np.ndarray) -> dict[str, Any]:
    """Accuracy for each value of each manifest column, but for columns that only name the photo."""
    records = {row: json.loads(inputs[row]) for row in set(rows.tolist())}
    found = {}
    for column in dict.fromkeys(name for record in records.values() for name in record):
        counts = Counter(record.get(column, "") for record in records.values())
        if len(counts) < len(records):
            common = sorted(value for value, _ in counts.most_common(MOST_VALUES))
            values = np.array([records[row].get(column, "") for row in rows])
            groups = {value: values == value for value in common} | {"(all others)": ~np.isin(values, common)}
            found[column] = {
                value: {"images": len(set(rows[chosen])), "accuracy": right[chosen].mean()}
                for value, chosen in groups.items()
                if chosen.any()
            }
    return found


def plain(value: Any) -> Any:
    """As JSON holds it: Python numbers, and null for a figure that could not be measured."""
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [plain(inner) for inner in value]
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else round(float(value), 6)
    return value
