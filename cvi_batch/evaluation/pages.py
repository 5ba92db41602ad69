"""An evaluation's tests -> `predictions.csv`, `report.html` and `metrics.json`."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from cvi_batch.clinical import SEVERITIES, Status
from cvi_batch.evaluation.catalogue import Catalogue
from cvi_batch.evaluation.metrics import reliability
from cvi_batch.evaluation.tests import Tests
from cvi_batch.report import charts
from cvi_batch.report.pages import render
from cvi_batch.storage import files
from cvi_batch.storage.spreadsheet import write_csv

MOST_MISTAKES = 24


def publish(url: str, tests: Tests, catalogue: Catalogue, metrics: dict[str, Any]) -> None:
    rows = _predictions(tests, catalogue, metrics["protocol"])
    write_csv(f"{url}/predictions.csv", rows.schema, [rows])
    files.write(f"{url}/report.html", _report(tests, catalogue, metrics))
    files.write(f"{url}/metrics.json", json.dumps(metrics, indent=2))


def _predictions(tests: Tests, catalogue: Catalogue, protocol: str) -> pa.Table:
    splits = [tested.split for tested in tests.splits for _ in tested.split.test]
    status = np.where(tests.flagged, Status.REVIEW.value, Status.SCORED.value)
    status = np.where(tests.graded, status, Status.REJECTED.value)
    columns = {
        "protocol": [protocol] * len(splits),
        "repeat": [split.repeat for split in splits],
        "fold": [split.fold for split in splits],
        "image": catalogue.image[tests.rows].tolist(),
        "patient": catalogue.patient[tests.rows].tolist(),
        "truth": np.array(tests.targets.classes)[tests.truth].tolist(),
        "status": status.tolist(),
        "reason": tests.reasons.tolist(),
        "label": _labels_given(tests, if_refused="").tolist(),
    }
    for name, p in zip(tests.targets.names, tests.targets.reported(tests.probabilities).T, strict=True):
        columns[f"p_{name}"] = pa.array(p, mask=~tests.graded)
    columns["grouped_by"] = ["patient" if one else "photo: no patient known" for one in catalogue.person[tests.rows]]
    return pa.table(columns)


def _report(tests: Tests, catalogue: Catalogue, metrics: dict[str, Any]) -> str:
    targets, graded = tests.targets, tests.graded
    truth = targets.parts[tests.truth]
    confidence, right = tests.probability_of(tests.predicted)[graded], tests.right[graded]
    drawn = [
        charts.roc_curves(truth, targets.reported(tests.probabilities), targets.names),
        charts.precision_against_recall(truth, tests.called(tests.predicted), targets.names),
        charts.calibration(*reliability(confidence, right)),
        charts.accuracy_against_review(confidence, right, tests.flagged[graded]),
    ]
    mistakes, ever_wrong = _mistakes(tests, catalogue), len(set(tests.rows[~tests.right]))
    return render("evaluation", metrics=metrics, charts=dict(drawn), mistakes=mistakes, ever_wrong=ever_wrong)


def _labels_given(tests: Tests, if_refused: str) -> np.ndarray:
    return np.where(tests.graded, np.array(tests.targets.classes)[tests.predicted], if_refused)


def _mistakes(tests: Tests, catalogue: Catalogue) -> list[dict[str, Any]]:
    """The most under-graded photos first, those that nobody would have read before the others. Then the surest."""
    harm = ~tests.right * (1 - tests.probability_of(tests.truth)) + 2 * tests.safety.missed + 3 * tests.safety.unnoticed
    if tests.targets.classes == SEVERITIES:
        harm += np.maximum(tests.truth - tests.predicted, 0) * tests.graded
    mean_harm = {row: harm[tests.rows == row].mean() for row in np.unique(tests.rows[~tests.right])}
    labels = _labels_given(tests, if_refused="rejected")
    mistakes = []
    for row in sorted(mean_harm, key=lambda row: -mean_harm[row])[:MOST_MISTAKES]:
        own = tests.rows == row
        worst = np.flatnonzero(own)[harm[own].argmax()]
        mistakes.append(
            {
                "image": catalogue.image[row],
                "thumbnail": catalogue.thumbnail(row),
                "truth": tests.targets.classes[tests.labels[row]],
                "label": labels[worst],
                "reason": tests.reasons[worst],
                "wrong": int((labels[own] == labels[worst]).sum()),
                "tests": int(own.sum()),
            }
        )
    return mistakes
