"""A store -> how well its method does on photos that it has not seen."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvi_batch.clinical import Status
from cvi_batch.cluster.bags import batches_of
from cvi_batch.cluster.connect import Scheduler, check_scheduler, connect
from cvi_batch.cluster.fan_out import fan_out
from cvi_batch.errors import InputError, unknown
from cvi_batch.evaluation.figures import figures
from cvi_batch.evaluation.folds import Evaluating, Split, make_splits, run_splits
from cvi_batch.evaluation.pages import predictions, report
from cvi_batch.evaluation.tests import Tests
from cvi_batch.learning.targets import Targets
from cvi_batch.limits import make_limits
from cvi_batch.methods.abilities import encoder_plan
from cvi_batch.methods.base import Method
from cvi_batch.methods.samples import Samples
from cvi_batch.patients import Patient
from cvi_batch.redaction import logger
from cvi_batch.storage import files
from cvi_batch.storage.hashes import digest
from cvi_batch.storage.reach import check_source
from cvi_batch.storage.results import Results
from cvi_batch.storage.samples import patients_among, prepare
from cvi_batch.storage.spreadsheet import write_csv
from cvi_batch.storage.store import Store
from cvi_batch.waiting import deadline_of

FORMAT_VERSION = 1
PROTOCOLS = {
    "grouped": "Patients and copies of a photo stay on one side of each split, and all fitting is inside it.",
    "published": "LEAKY, for comparison with the paper only: patch labels of the test photos are trained on, "
    "and patients are not kept together. These figures overstate accuracy on new photos.",
}

log = logger(__name__)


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
    limits: Mapping[str, float] | None = None,
    scheduler: Scheduler = "local",
    workers: int | None = None,
) -> dict[str, Any]:
    """Train and test a store's method on repeated stratified splits.

    Parameters
    ----------
    store
        A feature store made by `extract`.
    out
        A folder of its own, for `metrics.json`, `predictions.csv` and `report.html`.
    protocol
        `grouped` keeps each patient on one side. `published` is the CVI paper's, and leaks.
    repeats, folds
        How many times to split afresh. Each holds out a third, or with `folds`, each of so many parts in turn.
    seed
        Fixes the splits, and every random choice within them.
    settings
        As for `train`.
    limits, scheduler, workers
        As for `score`.

    Returns
    -------
    What `metrics.json` holds.

    Examples
    --------
    >>> metrics = cvi_batch.evaluate("features.zarr", "evaluation", repeats=2, scheduler="sync")
    >>> metrics["accuracy"] > metrics["majority_accuracy"]
    True
    """
    check_scheduler(scheduler, workers)
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    if repeats < 1 or seed < 0 or (folds is not None and folds < 2):
        raise InputError("It takes at least 1 repeat, at least 2 folds, and a seed of 0 or more.")
    opened = Store(files.url_of(store))
    url = files.url_of(out)
    if url == opened.url or Results(url).exists():
        raise InputError(f"{files.shown(url)} holds a store or scores. An evaluation needs a folder of its own.")

    with deadline_of(make_limits(limits)) as deadline:
        method, every_row = prepare(opened, settings)
        samples, left_out = _testable(every_row, opened, method)
        if protocol == "published":
            samples = replace(samples, groups=samples.rows)
        splits = make_splits(samples, opened.dataset.image.values[samples.rows], repeats, folds, seed)
        with connect(scheduler, workers, len(splits), deadline, [partial(check_source, opened.url)]) as runner:
            run = Evaluating(opened.url, method, every_row.groups, published=protocol == "published")
            results = fan_out(runner, run_splits, run, batches_of(splits, 1), "Evaluating")
    results.sort(key=lambda tested: (tested.split.repeat, tested.split.fold))
    tests = Tests(results, every_row.labels, samples.rows, Targets(samples.classes, method.labels))
    patients = patients_among(opened, samples)

    metrics: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "protocol": protocol,
        "protocol_note": " ".join([PROTOCOLS[protocol], *_caveats(patients)]),
        "method": method.name,
        "settings": method.model_dump(mode="json"),
        "repeats": repeats,
        "folds": folds,
        "seed": seed,
        "images": len(samples),
        "patients": len(patients.keys() - {None}),
        "groups": len(set(samples.groups)),
        "left_out": left_out,
        "splits_id": _splits_id(protocol, splits, opened),
    }
    metrics |= figures(tests, method, opened.dataset.inputs.values, every_row.groups)
    rows = predictions(tests, opened, protocol)
    write_csv(f"{url}/predictions.csv", rows.schema, [rows])
    files.write(f"{url}/report.html", report(tests, opened, metrics))
    files.write(f"{url}/metrics.json", json.dumps(metrics, indent=2))
    log.info(
        "Accuracy %(accuracy).3f on %(images)d photos (always answering the commonest class: %(majority_accuracy).3f). "
        "Protocol %(protocol)s: %(protocol_note)s",
        metrics,
    )
    return metrics


def _caveats(patients: Counter[Patient | None]) -> list[str]:
    if None not in patients:
        return []
    which = "NO PATIENTS ARE KNOWN" if len(patients) == 1 else f"No patient is known for {patients[None]} photos"
    return [f"{which}, so if anyone has several photos, these figures are too high. Give a 'patient' column."]


def _testable(every_row: Samples, store: Store, method: Method) -> tuple[Samples, dict[str, int]]:
    """The photos to split, and how many were left out for each reason.

    A photo that the method refused stays in, and counts as wrong. A file that is no photo does not.
    """
    data = store.dataset
    is_picture = (data.content.values != "") & (data.status.values != Status.FAILED)
    usable = every_row.is_labelled & is_picture & ~every_row.is_view
    why_not = np.where(data.reason.values == "", "unlabelled", data.reason.values)
    plan = encoder_plan(method)
    if plan and plan.patient_share:
        photos = list(zip(store.photos.image.values, store.photos.patient.values, store.patients, strict=True))
        by_name = np.repeat(store.seen_by_encoder.names_any(photos, plan.patient_share), store.rows_per_photo)
        seen_groups = every_row.groups[by_name | np.isin(data.content.values, store.seen_by_encoder.contents)]
        seen = usable & np.isin(every_row.groups, seen_groups)
        why_not[seen] = "seen_by_encoder"
        usable &= ~seen
    if not usable.any():
        raise InputError("No labelled photo is left to test. The encoder has seen them all: lower network_share.")
    return every_row[usable], dict(Counter(why_not[~usable & ~every_row.is_view]))


def _splits_id(protocol: str, splits: list[Split], store: Store) -> str:
    """The same for two evaluations only if their results can be paired."""
    images, labels = store.dataset.image.values, store.dataset.label.values
    tested = [sorted(zip(images[split.test], labels[split.test], strict=True)) for split in splits]
    return f"{digest(protocol, tested):016x}"
