"""Methods or settings on the same splits, or two models' grades of the same photos."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cvi_batch.cluster.connect import Scheduler
from cvi_batch.errors import InputError
from cvi_batch.evaluation.changes import changed_grades
from cvi_batch.evaluation.differences import FIGURES, names_of, row_of
from cvi_batch.evaluation.evaluate import evaluate
from cvi_batch.evaluation.figures import plain
from cvi_batch.redaction import logger
from cvi_batch.report.pages import render
from cvi_batch.storage import files
from cvi_batch.storage.outputs import Output, check_free_for
from cvi_batch.storage.results import Results
from cvi_batch.storage.samples import prepare
from cvi_batch.storage.store import Store

SHARED = ("format_version", "protocol", "protocol_note", "images", "majority_accuracy", "majority_f1_macro")

log = logger(__name__)


class Contender(NamedTuple):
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
    are_scores = [Results(folder).exists() for folder in urls]
    check_free_for(Output.CHANGES if any(are_scores) else Output.COMPARISON, url)
    if any(are_scores):
        if not all(are_scores):
            raise InputError("A folder of scores can only be compared with another. To measure it, use `evaluate`.")
        return changed_grades(urls, url)
    contenders = [contender for folder in urls for contender in _contenders(folder, variants)]
    if len(contenders) < 2:
        raise InputError("Name at least two stores or evaluations, or a store and a variant.")
    own_folders = {f"{url}/{number}": one for number, one in enumerate(contenders, 1)}
    _check_own_folders(url, [folder for folder, one in own_folders.items() if one.settings is not None], urls)

    options: dict[str, Any] = {"protocol": protocol, "repeats": repeats, "folds": folds, "seed": seed}
    options |= {"limits": limits, "scheduler": scheduler, "workers": workers}
    measured: list[dict[str, Any]] = []
    for own_folder, (folder, settings) in own_folders.items():
        if settings is None:
            metrics = files.read_json(f"{folder}/metrics.json")
        else:
            metrics = evaluate(folder, own_folder, settings=settings, **options)
        if measured and metrics["splits_id"] != measured[0]["splits_id"]:
            pair = f"{files.shown(folder)} and {files.shown(urls[0])}"
            raise InputError(f"{pair} differ in their tested photos, labels, patients, protocol or splits.")
        measured.append(metrics)
    return _publish(url, measured, names_of(measured, [files.shown(one.folder) for one in contenders]))


def _contenders(folder: str, variants: Sequence[Mapping[str, Any]]) -> list[Contender]:
    if files.exists(f"{folder}/metrics.json"):
        return [Contender(folder, None)]
    for settings in ({}, *variants):
        prepare(Store(folder), settings)  # a bad setting should not wait for the evaluations before it
    return [Contender(folder, settings) for settings in ({}, *variants)]


def _check_own_folders(url: str, own_folders: Sequence[str], compared: Sequence[str]) -> None:
    """A store's evaluation goes into a numbered folder, which may only replace that of an earlier comparison."""
    is_ours = files.exists(f"{url}/comparison.json")
    for folder in own_folders:
        check_free_for(Output.EVALUATION, folder)
        if folder in compared or (not is_ours and files.exists(f"{folder}/metrics.json")):
            raise InputError(f"{files.shown(folder)} holds an evaluation. Give the comparison a folder of its own.")
    if own_folders and not is_ours:  # so that a run that is cut short can be made again
        files.write(f"{url}/comparison.json", json.dumps({"complete": False}))


def _publish(url: str, measured: list[dict[str, Any]], names: list[str]) -> dict[str, Any]:
    first = measured[0]
    rows = [row_of(name, metrics, names[0], first) for name, metrics in zip(names, measured, strict=True)]
    comparison = {key: first[key] for key in SHARED}
    comparison |= {
        "patients": first.get("patients"),  # format 1 did not count them
        "caveats": list(dict.fromkeys(caveat for metrics in measured for caveat in metrics.get("caveats", ()))),
        "splits": len(first["by_split"]["accuracy"]) if first["test_to_train"] else None,
        "verdict": " ".join(row["verdict"] for row in rows[1:]),
        "rows": plain(rows),
    }
    files.write(f"{url}/comparison.json", json.dumps(comparison, indent=2))
    files.write(f"{url}/report.html", render("compare_evaluations", comparison=comparison, figures=FIGURES))
    for row in rows:
        log.info("%s: accuracy %.3f, macro F1 %.3f", row["name"], row["accuracy"], row["f1_macro"])
    log.info("%s", comparison["verdict"])
    log.info("Protocol %s: %s", first["protocol"], first["protocol_note"])
    return comparison
