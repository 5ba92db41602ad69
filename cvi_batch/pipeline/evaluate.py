"""A store -> how well its method does on photos that it has not seen."""

import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from cvi_batch.cluster.connect import Scheduler, check_scheduler, connect
from cvi_batch.cluster.fanout import batches_of, fan_out
from cvi_batch.errors import InputError, unknown
from cvi_batch.learning.metrics import REFUSED
from cvi_batch.methods.base import UNLABELLED
from cvi_batch.pipeline.figures import figures
from cvi_batch.pipeline.folds import RunSplit, Tested, make_splits
from cvi_batch.pipeline.progress import tracked
from cvi_batch.pipeline.samples import gather, prepare
from cvi_batch.report.pages import render
from cvi_batch.storage import files
from cvi_batch.storage.spreadsheet import write_csv
from cvi_batch.storage.store import Store

FORMAT_VERSION = 1
PROTOCOLS = {
    "grouped": "Patients and identical photos stay on one side of each split, and all fitting is inside it.",
    "published": "LEAKY, for comparison with the paper only: patch labels of the test photos are trained on, "
    "and patients are not kept together. These figures overstate accuracy on new photos.",
}

log = logging.getLogger(__name__)


def evaluate(
    store: files.PathLike,
    out: files.PathLike,
    *,
    protocol: str = "grouped",
    repeats: int = 20,
    folds: int | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    scheduler: Scheduler = "local",
    workers: int | None = None,
) -> dict[str, Any]:
    """Train and test on repeated stratified splits: a third held out, or k-fold if `folds` is given.

    Writes `metrics.json`, `predictions.csv` and `report.html` to `out`, and returns the metrics.
    """
    check_scheduler(scheduler, workers)
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    if repeats < 1 or seed < 0 or (folds is not None and folds < 2):
        raise InputError("It takes at least 1 repeat, at least 2 folds, and a seed of 0 or more.")
    opened, url = Store(files.url_of(store)), files.url_of(out)
    method, table = prepare(opened, settings)[0], opened.table
    every = gather(opened, method)
    # A photo that the method refused stays in, and counts as wrong. A file that is no photo does not.
    usable = (every.labels != UNLABELLED) & (table["content"] != "") & (table["status"] != "failed")
    samples = every[usable]
    if protocol == "published":
        samples = replace(samples, groups=samples.rows)
    batches = batches_of(make_splits(samples, table["image"][usable], repeats, folds, seed), 1)
    with connect(scheduler, workers, len(batches)) as client:
        task = RunSplit(opened.url, method, protocol == "published")
        results = list(tracked(fan_out(client, task, batches), batches, "Evaluating"))
    results.sort(key=lambda result: (result.split.repeat, result.split.fold))
    metrics = {
        "format_version": FORMAT_VERSION,
        "protocol": protocol,
        "protocol_note": PROTOCOLS[protocol],
        "method": method.name,
        "settings": method.model_dump(mode="json"),
        "repeats": repeats,
        "folds": folds,
        "seed": seed,
        "images": len(samples),
        "groups": len(set(samples.groups)),
        "left_out": dict(
            Counter(reason or "unlabelled" for reason in table["reason"][~usable & (every.views == 0)])
        ),
    } | figures(results, every.labels, samples.rows, samples.classes, method)
    predictions = _predictions(results, table, samples.classes, protocol)
    write_csv(f"{url}/predictions.csv", predictions.schema, [predictions])
    files.write(f"{url}/report.html", render("evaluation", metrics=metrics))
    files.write(f"{url}/metrics.json", json.dumps(metrics, indent=2))
    log.info(
        "Accuracy %.3f on %d photos (always answering the commonest class: %.3f). Protocol %s: %s",
        *(metrics[name] for name in ("accuracy", "images", "majority_accuracy", "protocol", "protocol_note")),
    )
    return metrics


def _predictions(
    results: Sequence[Tested], table: Mapping[str, np.ndarray], classes: Sequence[str], protocol: str
) -> pa.Table:
    return pa.Table.from_pylist(
        [
            {
                "protocol": protocol,
                "repeat": result.split.repeat,
                "fold": result.split.fold,
                "image": table["image"][row],
                "patient": table["patient"][row],
                "truth": table["label"][row],
                "status": "rejected" if predicted == REFUSED else "review" if reason else "scored",
                "reason": reason,
                "label": "" if predicted == REFUSED else classes[predicted],
            }
            | {
                f"p_{name}": None if predicted == REFUSED else value
                for name, value in zip(classes, p, strict=True)
            }
            for result in results
            for row, predicted, p, reason in zip(
                result.split.test, result.predicted, result.probabilities, result.reasons, strict=True
            )
        ]
    )
