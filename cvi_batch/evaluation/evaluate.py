"""A store -> how well its method does on photos that it has not seen."""

import json
import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cvi_batch.cluster.connect import Scheduler, check_scheduler, connect
from cvi_batch.cluster.fanout import batches_of, fan_out
from cvi_batch.cluster.progress import tracked
from cvi_batch.errors import InputError, unknown
from cvi_batch.evaluation.figures import Tests, figures
from cvi_batch.evaluation.folds import RunSplit, make_splits
from cvi_batch.evaluation.pages import predictions, report
from cvi_batch.learning.targets import Targets
from cvi_batch.methods.base import UNLABELLED
from cvi_batch.sources.items import digest
from cvi_batch.storage import files
from cvi_batch.storage.readiness import Readiness
from cvi_batch.storage.results import Results
from cvi_batch.storage.samples import gather, prepare
from cvi_batch.storage.spreadsheet import write_csv
from cvi_batch.storage.store import Store

FORMAT_VERSION = 1
PROTOCOLS = {
    "grouped": "Patients and identical photos stay on one side of each split, and all fitting is inside it.",
    "published": "LEAKY, for comparison with the paper only: patch labels of the test photos are trained on, "
    "and patients are not kept together. These figures overstate accuracy on new photos.",
}

log = logging.getLogger(__name__)


@files.storage_errors()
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
    if url == opened.url or Results(url).exists():
        raise InputError(f"{files.shown(url)} holds a store or scores. An evaluation needs a folder of its own.")
    method, table = prepare(opened, settings)[0], opened.table
    every = gather(opened, method)
    # A photo that the method refused stays in, and counts as wrong. A file that is no photo does not.
    usable = (every.labels != UNLABELLED) & (table["content"] != "") & (table["status"] != "failed")
    why_not = np.where(table["reason"] == "", "unlabelled", table["reason"])
    if method.encoder_source and method.encoder_share:
        seen = np.isin(every.groups, every.groups[np.isin(table["content"], opened.attributes["encoder"]["seen"])])
        usable, why_not = usable & ~seen, np.where(usable & seen, "seen_by_encoder", why_not)
    if not usable.any():
        raise InputError("No labelled photo is left to test. The encoder has seen them all: lower network_share.")
    samples = every[usable]
    if protocol == "published":
        samples = replace(samples, groups=samples.rows)
    batches = batches_of(make_splits(samples, table["image"][usable], repeats, folds, seed), 1)
    with connect(scheduler, workers, len(batches), Readiness(opened.url)) as runner:
        task = RunSplit(opened.url, method, protocol == "published")
        results = list(tracked(fan_out(runner, task, batches), batches, "Evaluating"))
    results.sort(key=lambda result: (result.split.repeat, result.split.fold))
    tested = [sorted(zip(table["image"][r.split.test], table["label"][r.split.test], strict=True)) for r in results]
    metrics: dict[str, Any] = {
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
        "left_out": dict(Counter(why_not[~usable & (every.views == 0)])),
        "splits_id": f"{digest(protocol, tested):016x}",  # the same only if results can be paired
    }
    tests = Tests(results, every.labels, samples.rows, Targets(samples.classes, method.labels))
    metrics |= figures(tests, method, table["inputs"])
    rows = predictions(tests, opened, protocol)
    write_csv(f"{url}/predictions.csv", rows.schema, [rows])
    files.write(f"{url}/report.html", report(tests, opened, metrics))
    files.write(f"{url}/metrics.json", json.dumps(metrics, indent=2))
    log.info(
        "Accuracy %.3f on %d photos (always answering the commonest class: %.3f). Protocol %s: %s",
        *(metrics[name] for name in ("accuracy", "images", "majority_accuracy", "protocol", "protocol_note")),
    )
    return metrics
