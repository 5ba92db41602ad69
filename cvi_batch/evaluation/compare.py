"""Methods or settings on the same splits, or two models' grades of the same photos."""

import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cvi_batch.cluster.connect import Scheduler
from cvi_batch.errors import InputError
from cvi_batch.evaluation.changes import changed_grades
from cvi_batch.evaluation.evaluate import evaluate
from cvi_batch.evaluation.figures import plain
from cvi_batch.evaluation.metrics import summarise
from cvi_batch.report.pages import render
from cvi_batch.storage import files
from cvi_batch.storage.results import Results
from cvi_batch.storage.samples import prepare
from cvi_batch.storage.store import Store

log = logging.getLogger(__name__)


@files.storage_errors()
def compare(
    folders: Sequence[files.PathLike],
    out: files.PathLike,
    *,
    variants: Sequence[Mapping[str, Any]] = (),
    protocol: str = "grouped",
    repeats: int = 20,
    folds: int | None = None,
    seed: int = 0,
    scheduler: Scheduler = "local",
    workers: int | None = None,
) -> dict[str, Any]:
    """Compare stores or finished evaluations with the first, split by split. Each store is also run under each
    of `variants`. Given folders of scores, list the photos that changed grade.

    Writes `comparison.json` and `report.html` to `out`, and returns the comparison.
    """
    urls, url = [files.url_of(folder) for folder in folders], files.url_of(out)
    if url in urls or Results(url).exists():
        raise InputError("A comparison needs a folder of its own, or it would replace another report.")
    if urls and all(Results(folder).exists() for folder in urls):
        return changed_grades(urls, url)
    runs: list[tuple[str, str, Mapping[str, Any] | None]] = []
    for folder in urls:
        name = files.shown(folder).rpartition("/")[2]
        if files.exists(f"{folder}/metrics.json"):
            runs.append((name, folder, None))
            continue
        for settings in ({}, *variants):
            prepare(Store(folder), settings)  # a bad setting should not wait for the evaluations before it
            runs.append(
                (" ".join([name, *(f"{key}={json.dumps(value)}" for key, value in settings.items())]), folder, settings)
            )
    if len(runs) < 2:
        raise InputError("Name at least two stores or evaluations, or a store and a variant.")
    measured: list[dict[str, Any]] = []
    for number, (name, folder, given) in enumerate(runs, 1):
        if given is None:
            metrics = json.loads(files.read(f"{folder}/metrics.json"))
        else:
            options: dict[str, Any] = {"protocol": protocol, "repeats": repeats, "folds": folds, "seed": seed}
            metrics = evaluate(
                folder, f"{url}/{number}", settings=given, scheduler=scheduler, workers=workers, **options
            )
        if measured and metrics["splits_id"] != measured[0]["splits_id"]:
            raise InputError(f"{name} and {runs[0][0]} differ in their photos, labels, patients, protocol or splits.")
        measured.append(metrics)
    rows = [_row(name, metrics, measured[0]) for (name, _, _), metrics in zip(runs, measured, strict=True)]
    shared = {
        key: measured[0][key]
        for key in ("format_version", "protocol", "protocol_note", "images", "majority_accuracy", "majority_f1_macro")
    }
    comparison = plain(shared | {"splits": len(measured[0]["by_split"]["accuracy"]), "rows": rows})
    files.write(f"{url}/report.html", render("compare_evaluations", comparison=comparison))
    files.write(f"{url}/comparison.json", json.dumps(comparison, indent=2))
    for row in rows:
        log.info(
            "%s (%s): accuracy %.3f, macro F1 %.3f", row["name"], shared["protocol"], row["accuracy"], row["f1_macro"]
        )
    return comparison


def _row(name: str, metrics: dict[str, Any], first: dict[str, Any]) -> dict[str, Any]:
    differences = {}
    for key, values in metrics["by_split"].items() if metrics is not first else ():
        mean, half = summarise(
            np.array(values, float) - np.array(first["by_split"][key], float), first["test_to_train"]
        )
        if not np.isnan(mean):
            differences[key] = {"mean": mean, "interval": [mean - half, mean + half] if half >= 0 else None}
    kept = {key: metrics[key] for key in ("method", "settings", *metrics["by_split"])}
    return (
        {"name": name if metrics["method"] in name else f"{name} ({metrics['method']})"}
        | kept
        | {"differences": differences}
    )
