"""The results of all splits -> the figures in `metrics.json`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cvi_batch.evaluation.folds import Tested
from cvi_batch.evaluation.intervals import of_figure
from cvi_batch.evaluation.metrics import REFUSED, Measures, calibration_error, confusion, measure, measure_parts
from cvi_batch.evaluation.safety import Safety, share
from cvi_batch.evaluation.subgroups import by_column
from cvi_batch.evaluation.tests import Tests
from cvi_batch.learning.targets import levels
from cvi_batch.methods.base import Method

PAIRED = ("accuracy", "f1_macro", "auc_macro")  # kept for each split, so that two evaluations can be compared


def figures(tests: Tests, method: Method, inputs: np.ndarray) -> dict[str, Any]:
    """`inputs` has the manifest's row for each row."""
    classes = tests.targets.classes
    by_class = [_measure_classes(tests, tested) for tested in tests.resamples]
    overall = [measures.overall for measures in by_class]
    particular: dict[str, Any] = {}
    if tests.targets.labels:
        by_label = [_measure_labels(tests, tested) for tested in tests.resamples]
        overall = [_with_label_means(*pair) for pair in zip(by_class, by_label, strict=True)]
        particular["per_label"] = _by_name(tests, tests.targets.labels, tests.targets.parts, by_label)
    elif hierarchy := levels(classes):
        particular["levels"] = {str(depth): _level(tests, nodes) for depth, nodes in enumerate(hierarchy, 1)}
    if {"mild", "severe"} <= set(classes):
        particular["severe_called_mild"] = _severe_called_mild(tests)
    paired = {name: [split[name] for split in overall] for name in PAIRED}
    if "severe" in classes:
        paired |= _safety_rates(tests)
        particular |= _safety(tests, paired)

    table = confusion(tests.truth, tests.predicted, len(classes))
    per_class = _by_name(tests, classes, np.eye(len(classes), dtype=bool), by_class)
    confidence = tests.probability_of(tests.predicted)
    rest = {
        "calibration_error": calibration_error(confidence[tests.graded], tests.right[tests.graded]),
        "predictions": len(tests.rows),
        "review": int((tests.flagged & tests.graded).sum()),
        "rejected": int((~tests.graded).sum()),
        "classes": list(classes),
        "confusion": table[:, :REFUSED].tolist(),
        "per_class": {name: per_class[name] | {"rejected": int(table[k, REFUSED])} for k, name in enumerate(classes)},
        "concepts": _concepts(tests.splits, method),
        "selected": _selected(tests.splits),
        "by_column": by_column(tests, inputs),
        "test_to_train": tests.test_to_train,
        "patients_tested": tests.patients(),
        "by_split": paired,
    }
    return plain(_summary(tests, overall) | particular | rest)


def _summary(
    tests: Tests, by_split: Iterable[Mapping[str, Any]], resting_on: Mapping[str, np.ndarray] | None = None
) -> dict[str, Any]:
    """Each figure's estimate and interval. `resting_on` has the tests behind any figure that does not use them all."""
    by_split = list(by_split)
    means, intervals = {}, {}
    for name in by_split[0]:
        values = np.array([split[name] for split in by_split])
        patients = tests.patients((resting_on or {}).get(name))
        means[name], intervals[name] = of_figure(values, tests.test_to_train, patients, -1 if name == "kappa" else 0)
    return means | {"intervals": intervals}


def _beside_majority(truth: np.ndarray, predicted: np.ndarray, p: np.ndarray, training: np.ndarray) -> Measures:
    """With the figures for always giving the commonest of the `training` labels."""
    own = measure(truth, predicted, p.shape[1], p)
    always = measure(truth, np.full_like(truth, np.bincount(training).argmax()), p.shape[1]).overall
    baseline = {"majority_accuracy": always["accuracy"], "majority_f1_macro": always["f1_macro"]}
    return Measures(own.overall | baseline, own.by_column)


def _measure_classes(tests: Tests, tested: Tested) -> Measures:
    truth = tests.labels[tested.split.test]
    return _beside_majority(truth, tested.predicted, tested.probabilities, tests.training_labels(tested))


def _level(tests: Tests, nodes: np.ndarray) -> dict[str, Any]:
    """The figures at one level of a hierarchy. `nodes` says which node each class lies under."""
    node_of = nodes.argmax(1)
    by_split = []
    for tested in tests.resamples:
        p = tested.probabilities @ nodes
        predicted = np.where(tested.predicted == REFUSED, REFUSED, p.argmax(1))
        truth = node_of[tests.labels[tested.split.test]]
        by_split.append(_beside_majority(truth, predicted, p, node_of[tests.training_labels(tested)]).overall)
    return {"classes": nodes.shape[1]} | _summary(tests, by_split)


def _measure_labels(tests: Tests, tested: Tested) -> Measures:
    """Where a photo can have several."""
    parts = tests.targets.parts
    truth = parts[tests.labels[tested.split.test]]
    own = measure_parts(truth, tests.called(tested.predicted), tests.targets.reported(tested.probabilities))
    usual = parts[tests.training_labels(tested)].mean(0) > 0.5
    always = measure_parts(truth, np.broadcast_to(usual, truth.shape))
    return Measures(own.overall | {"majority_f1_macro": always.overall["f1_macro"]}, own.by_column)


def _with_label_means(of_classes: Measures, of_labels: Measures) -> dict[str, float]:
    """Macro means become those over labels. Those over their combinations are kept under other names."""
    of_combinations = {f"combination_{name}": of_classes.overall[name] for name in ("f1_macro", "auc_macro")}
    return of_classes.overall | of_combinations | of_labels.overall


def _by_name(tests: Tests, names: Sequence[str], parts: np.ndarray, by_split: Sequence[Measures]) -> dict[str, Any]:
    """The figures of each class or label. `parts` says which of those each class has."""
    images = parts[tests.labels[tests.took_part]].sum(0)
    found = {}
    for k, name in enumerate(names):
        own = ({figure: values[k] for figure, values in measures.by_column.items()} for measures in by_split)
        has_it = parts[tests.truth, k]
        resting_on = dict.fromkeys(by_split[0].by_column, has_it) | {"specificity": ~has_it}
        found[name] = {"images": int(images[k])} | _summary(tests, own, resting_on)
    return found


def _safety_rates(tests: Tests) -> dict[str, list[float]]:
    """In each resample."""
    rates = [
        Safety.of(tests.targets.classes, tests.labels[tested.split.test], tested.predicted, tested.reasons).rates
        for tested in tests.resamples
    ]
    return {name: [one[name] for one in rates] for name in rates[0]}


def _safety(tests: Tests, rates: Mapping[str, list[float]]) -> dict[str, Any]:
    def counted(name: str, some: np.ndarray, among: np.ndarray) -> dict[str, Any]:
        patients = tests.patients(among)
        return {
            "rate": share(some, among),
            "interval": of_figure(np.array(rates[name]), tests.test_to_train, patients).interval,
            "count": int(some.sum()),
            "of": int(among.sum()),
            "photos": len(set(tests.rows[some])),
            "patients_tested": patients,
        }

    safety = tests.safety
    fates = {"not_sent_to_review": int(safety.unnoticed.sum()), "rejected": int(safety.rejected.sum())}
    return {
        "severe_missed": counted("severe_missed", safety.missed, safety.severe) | fates,
        "false_alarms": counted("false_alarms", safety.false_alarm, ~safety.severe),
    }


def _severe_called_mild(tests: Tests) -> dict[str, Any]:
    safety = tests.safety
    missed = safety.missed & (tests.predicted == tests.targets.classes.index("mild"))
    return {
        "rate": share(missed, safety.severe),
        "count": int(missed.sum()),
        "of": int(safety.severe.sum()),
        "not_sent_to_review": int((missed & safety.unnoticed).sum()),
    }


def _concepts(splits: Sequence[Tested], method: Method) -> dict[str, Any]:
    """Patch-level accuracy for each scale, over the labelled patches that were tested."""
    tables = [tested.patches for tested in splits if tested.patches is not None]
    if not tables:
        return {}
    found = {}
    for scale, table in zip(method.layout.scales, np.sum(tables, axis=0), strict=True):
        if table.any():
            by_concept = {
                name: table[k, k] / table[k].sum() for k, name in enumerate(method.concepts) if table[k].any()
            }
            found[str(scale)] = {
                "accuracy": table.trace() / table.sum(),
                "patches": int(table.sum()),
                "by_concept": by_concept,
            }
    return found


def _selected(splits: Sequence[Tested]) -> dict[str, dict[str, float]]:
    """For each classifier, the share of splits that kept each feature."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for tested in splits:
        for classifier, names in tested.selected.items():
            counts[classifier].update(names)
    return {
        classifier: {name: count / len(splits) for name, count in kept.most_common()}
        for classifier, kept in counts.items()
    }


def plain(value: Any) -> Any:
    """As JSON holds it: Python numbers, and null for a figure that could not be measured."""
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [plain(inner) for inner in value]
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else round(float(value), 6)
    return value
