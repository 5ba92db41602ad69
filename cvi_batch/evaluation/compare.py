"""Methods or settings on the same splits, or two models' grades of the same photos."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cvi_batch.cluster.connect import Scheduler
from cvi_batch.errors import InputError
from cvi_batch.evaluation.changes import changed_grades
from cvi_batch.evaluation.evaluate import evaluate
from cvi_batch.evaluation.figures import plain
from cvi_batch.evaluation.metrics import summarise
from cvi_batch.redaction import logger
from cvi_batch.report.pages import render
from cvi_batch.storage import files
from cvi_batch.storage.results import Results
from cvi_batch.storage.samples import prepare
from cvi_batch.storage.store import Store

SHARED = ("format_version", "protocol", "protocol_note", "images", "majority_accuracy", "majority_f1_macro")

log = logger(__name__)


class Contender(NamedTuple):
    name: str
    folder: str
    settings: Mapping[str, Any] | None  # to evaluate a store under. None for a finished evaluation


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
    limits: Mapping[str, float] | None = None,
    scheduler: Scheduler = "local",
    workers: int | None = None,
) -> dict[str, Any]:
    """Compare methods or settings split by split, or list the photos that two models grade differently.

    Parameters
    ----------
    folders
        Stores and finished evaluations, each of which is compared with the first. Or two folders of scores, or one
        that two models have scored.
    out
        A folder of its own, for `comparison.json` and `report.html`.
    variants
        Each store is also evaluated under each of these settings.
    protocol, repeats, folds, seed, limits, scheduler, workers
        As for `evaluate`.

    Returns
    -------
    What `comparison.json` holds.

    Examples
    --------
    >>> variants = [{"concept_kernel": "linear"}]
    >>> comparison = cvi_batch.compare(["features.zarr"], "kernels", variants=variants, repeats=1, scheduler="sync")
    >>> [row["settings"]["concept_kernel"] for row in comparison["rows"]]
    ['quadratic', 'linear']
    """
    urls = files.urls_of(folders)
    url = files.url_of(out)
    if url in urls or Results(url).exists():
        raise InputError("A comparison needs a folder of its own, or it would replace another report.")
    if urls and all(Results(folder).exists() for folder in urls):
        return changed_grades(urls, url)
    contenders = [contender for folder in urls for contender in _contenders(folder, variants)]
    if len(contenders) < 2:
        raise InputError("Name at least two stores or evaluations, or a store and a variant.")

    options: dict[str, Any] = {"protocol": protocol, "repeats": repeats, "folds": folds, "seed": seed}
    options |= {"limits": limits, "scheduler": scheduler, "workers": workers}
    measured: list[dict[str, Any]] = []
    for number, (name, folder, settings) in enumerate(contenders, 1):
        if settings is None:
            metrics = files.read_json(f"{folder}/metrics.json")
        else:
            metrics = evaluate(folder, f"{url}/{number}", settings=settings, **options)
        if measured and metrics["splits_id"] != measured[0]["splits_id"]:
            raise InputError(
                f"{name} and {contenders[0].name} differ in their photos, labels, patients, protocol or splits."
            )
        measured.append(metrics)

    first = measured[0]
    rows = [_row(contender.name, metrics, first) for contender, metrics in zip(contenders, measured, strict=True)]
    shared = {key: first[key] for key in SHARED} | {"patients": first.get("patients")}  # format 1 did not count them
    comparison = plain(shared | {"splits": len(first["by_split"]["accuracy"]), "rows": rows})
    files.write(f"{url}/report.html", render("compare_evaluations", comparison=comparison))
    files.write(f"{url}/comparison.json", json.dumps(comparison, indent=2))
    for row in rows:
        log.info(
            "%s (%s): accuracy %.3f, macro F1 %.3f", row["name"], first["protocol"], row["accuracy"], row["f1_macro"]
        )
    log.info("%s", first["protocol_note"])
    return comparison


def _contenders(folder: str, variants: Sequence[Mapping[str, Any]]) -> list[Contender]:
    name = files.shown(folder).rpartition("/")[2]
    if files.exists(f"{folder}/metrics.json"):
        return [Contender(name, folder, None)]
    contenders = []
    for settings in ({}, *variants):
        prepare(Store(folder), settings)  # a bad setting should not wait for the evaluations before it
        changes = [f"{key}={json.dumps(value)}" for key, value in settings.items()]
        contenders.append(Contender(" ".join([name, *changes]), folder, settings))
    return contenders


def _row(name: str, metrics: dict[str, Any], first: dict[str, Any]) -> dict[str, Any]:
    row: dict[str, Any] = {"name": name if metrics["method"] in name else f"{name} ({metrics['method']})"}
    row |= {key: metrics[key] for key in ("method", "settings", *metrics["by_split"])}
    return row | {"differences": {} if metrics is first else _differences(metrics, first)}


def _differences(metrics: dict[str, Any], first: dict[str, Any]) -> dict[str, Any]:
    """From the first, paired by split."""
    differences = {}
    for figure, values in metrics["by_split"].items():
        paired = np.array(values, float) - np.array(first["by_split"][figure], float)
        mean, half = summarise(paired, first["test_to_train"])
        if not np.isnan(mean):
            differences[figure] = {"mean": mean, "interval": None if np.isnan(half) else [mean - half, mean + half]}
    return differences
