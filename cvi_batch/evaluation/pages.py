"""An evaluation's tests -> `predictions.csv` and `report.html`."""

from typing import Any

import numpy as np
import pyarrow as pa

from cvi_batch.clinical import SEVERITIES, Status
from cvi_batch.evaluation.metrics import reliability
from cvi_batch.evaluation.tests import Tests
from cvi_batch.report import charts
from cvi_batch.report.pages import render
from cvi_batch.storage.store import Store

MOST_MISTAKES = 18


def predictions(tests: Tests, store: Store, protocol: str) -> pa.Table:
    photos = store.dataset[["patient", "label"]].isel(image=tests.rows)
    has_patient = [store.patients[row // store.rows_per_photo] is not None for row in tests.rows]
    splits = [tested.split for tested in tests.splits for _ in tested.split.test]
    status = np.where(tests.flagged, Status.REVIEW.value, Status.SCORED.value)
    status = np.where(tests.graded, status, Status.REJECTED.value)
    columns = {
        "protocol": [protocol] * len(splits),
        "repeat": [split.repeat for split in splits],
        "fold": [split.fold for split in splits],
        "image": photos.image.values.tolist(),
        "patient": photos.patient.values.tolist(),
        "truth": photos.label.values.tolist(),
        "status": status.tolist(),
        "reason": tests.reasons,
        "label": _labels_given(tests, if_refused="").tolist(),
    }
    for name, p in zip(tests.targets.names, tests.targets.reported(tests.probabilities).T, strict=True):
        columns[f"p_{name}"] = pa.array(p, mask=~tests.graded)
    columns["grouped_by"] = ["patient" if known else "photo: no patient known" for known in has_patient]
    return pa.table(columns)


def report(tests: Tests, store: Store, metrics: dict[str, Any]) -> str:
    targets, graded = tests.targets, tests.graded
    truth = targets.parts[tests.truth]
    confidence, right = tests.probability_of(tests.predicted)[graded], tests.right[graded]
    drawn = [
        charts.roc_curves(truth, targets.reported(tests.probabilities), targets.names),
        charts.precision_against_recall(truth, tests.called(tests.predicted), targets.names),
        charts.calibration(*reliability(confidence, right)),
        charts.accuracy_against_review(confidence, right, tests.flagged[graded]),
    ]
    return render("evaluation", metrics=metrics, charts=dict(drawn), mistakes=_mistakes(tests, store))


def _labels_given(tests: Tests, if_refused: str) -> np.ndarray:
    return np.where(tests.graded, np.array(tests.targets.classes)[tests.predicted], if_refused)


def _mistakes(tests: Tests, store: Store) -> list[dict[str, Any]]:
    """The most under-graded photos first, and otherwise those most surely and most often wrong."""
    harm = ~tests.right * (1 - tests.probability_of(tests.truth))
    if tests.targets.classes == SEVERITIES:
        harm += np.maximum(tests.truth - tests.predicted, 0) * tests.graded
    mean_harm = {row: harm[tests.rows == row].mean() for row in np.unique(tests.rows[~tests.right])}
    labels = _labels_given(tests, if_refused="rejected")
    mistakes = []
    for row in sorted(mean_harm, key=lambda row: -mean_harm[row])[:MOST_MISTAKES]:
        own = tests.rows == row
        most_harmful = labels[own][harm[own].argmax()]
        mistakes.append(
            {
                "image": store.dataset.image.values[row],
                "thumbnail": store.thumbnail(row),
                "truth": store.dataset.label.values[row],
                "label": most_harmful,
                "wrong": int((labels[own] == most_harmful).sum()),
                "tests": int(own.sum()),
            }
        )
    return mistakes
