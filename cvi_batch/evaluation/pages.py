"""An evaluation's tests -> `predictions.csv` and `report.html`."""

from typing import Any

import numpy as np
import pyarrow as pa

from cvi_batch.clinical import SEVERITIES
from cvi_batch.evaluation.charts import charts
from cvi_batch.evaluation.figures import Tests
from cvi_batch.evaluation.metrics import REFUSED
from cvi_batch.report.pages import render
from cvi_batch.storage.store import Store

MOST_MISTAKES = 18


def predictions(tests: Tests, store: Store, protocol: str) -> pa.Table:
    splits = [result.split for result in tests.results for _ in result.reasons]
    reported = tests.targets.reported(tests.probabilities)
    columns = {
        "protocol": [protocol] * len(splits),
        "repeat": [split.repeat for split in splits],
        "fold": [split.fold for split in splits],
        "image": store.table["image"][tests.rows].tolist(),
        "patient": store.table["patient"][tests.rows].tolist(),
        "truth": store.table["label"][tests.rows].tolist(),
        "status": np.where(tests.graded, np.where(tests.flagged, "review", "scored"), "rejected").tolist(),
        "reason": [reason for result in tests.results for reason in result.reasons],
        "label": np.array([*tests.targets.classes, ""])[tests.predicted].tolist(),
    }
    return pa.table(
        columns
        | {
            f"p_{name}": pa.array(p, mask=~tests.graded)
            for name, p in zip(tests.targets.names, reported.T, strict=True)
        }
    )


def report(tests: Tests, store: Store, metrics: dict[str, Any]) -> str:
    targets, graded = tests.targets, tests.graded
    drawn = charts(
        targets.parts[tests.truth],
        targets.parts[tests.predicted] & graded[:, None],
        targets.reported(tests.probabilities),
        targets.names,
        tests.confidence[graded],
        (tests.predicted == tests.truth)[graded],
        tests.flagged[graded],
    )
    return render("evaluation", metrics=metrics, charts=drawn, mistakes=_mistakes(tests, store))


def _mistakes(tests: Tests, store: Store) -> list[dict[str, Any]]:
    """The most under-graded photos first, and otherwise those most surely and most often wrong."""
    names, wrong = np.array([*tests.targets.classes, "rejected"]), tests.predicted != tests.truth
    harm = wrong * (1 - np.take_along_axis(tests.probabilities, tests.truth[:, None], 1)[:, 0])
    if tests.targets.classes == SEVERITIES:
        harm += np.maximum(tests.truth - tests.predicted, 0) * (tests.predicted != REFUSED)
    mean_harm = {row: harm[tests.rows == row].mean() for row in np.unique(tests.rows[wrong])}
    return [
        {
            "image": store.table["image"][row],
            "thumbnail": store.thumbnail(row),
            "truth": store.table["label"][row],
            "label": (label := names[tests.predicted[np.argmax(harm * (tests.rows == row))]]),
            "wrong": int((names[tests.predicted[tests.rows == row]] == label).sum()),
            "tests": int((tests.rows == row).sum()),
        }
        for row in sorted(mean_harm, key=lambda row: -mean_harm[row])[:MOST_MISTAKES]
    ]
