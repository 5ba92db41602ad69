"""How well a store's method, or a finished model, does on photos that it has not seen."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from cvi_batch.cluster.connect import Scheduler, check_scheduler
from cvi_batch.errors import InputError
from cvi_batch.evaluation.figures import figures
from cvi_batch.evaluation.finished import trial_of_model
from cvi_batch.evaluation.pages import publish
from cvi_batch.evaluation.resampled import Plan, trial_of_method
from cvi_batch.evaluation.tests import Trial
from cvi_batch.limits import make_limits
from cvi_batch.patients import Patient
from cvi_batch.redaction import logger
from cvi_batch.review.graded import NO_RANDOM_SAMPLE, are_decided
from cvi_batch.sources.entries import Source, in_words
from cvi_batch.storage import files
from cvi_batch.storage.hashes import digest
from cvi_batch.storage.model import load_model
from cvi_batch.storage.outputs import Output, check_free_for
from cvi_batch.storage.store import Store, is_store
from cvi_batch.waiting import deadline_of

FORMAT_VERSION = 1

log = logger(__name__)


@files.storage_errors()
def evaluate(
    store: files.PathLike,
    out: files.PathLike,
    *,
    model: files.PathLike | None = None,
    protocol: str = "grouped",
    repeats: int = 20,
    folds: int | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    site: str = "",
    limits: Mapping[str, float] | None = None,
    backbone: files.PathLike | None = None,
    device: str = "cpu",
    scheduler: Scheduler = "local",
    workers: int | None = None,
) -> dict[str, Any]:
    """Train and test a store's method on repeated stratified splits, or test a finished model on labelled photos.

    Parameters
    ----------
    store
        A feature store made by `extract`. With a `model`, it may also be any source that `extract` takes.
    out
        A folder of its own, for `metrics.json`, `predictions.csv` and `report.html`.
    model
        A bundled model's name, or a model file. Each photo that it has not learned from is tested once.
    protocol
        `grouped` keeps each patient on one side. `published` is the CVI paper's, and leaks.
    repeats, folds
        How many times to split afresh. Each holds out a third, or with `folds`, each of so many parts in turn.
    seed
        Fixes the splits, and every random choice within them.
    settings
        As for `train`.
    site, limits, backbone, device, scheduler, workers
        As for `score`.

    Returns
    -------
    What `metrics.json` holds.

    Examples
    --------
    >>> metrics = cvi_batch.evaluate("features.zarr", "evaluation", repeats=2, scheduler="sync")
    >>> metrics["accuracy"] > metrics["majority_accuracy"]
    True
    >>> other_legs = cvi_batch.draw("other", per_band=1, seed=1)
    >>> metrics = cvi_batch.evaluate(other_legs, "trial", model="model.safetensors", scheduler="sync")
    >>> metrics["images"], metrics["severe_missed"]["count"]
    (5, 0)
    """
    check_scheduler(scheduler, workers)
    plan = Plan(protocol, repeats, folds, seed)
    source_url, url, chosen_limits = files.url_of(store), files.url_of(out), make_limits(limits)
    check_free_for(Output.EVALUATION, url)
    if model and (plan != Plan(seed=seed) or settings):
        raise InputError("A finished model is tested as it is, so it takes no protocol, repeats, folds or settings.")
    if not model and not is_store(source_url) and files.exists(source_url):
        raise InputError(
            f"There is no feature store at {files.shown(source_url)}. To measure a finished model on these photos, "
            "name it with --model. To measure a method, make a store with `cvi-batch extract`."
        )

    with deadline_of(chosen_limits) as deadline:
        if model:
            source = Source(source_url, chosen_limits, [url], site.strip())
            trial = trial_of_model(load_model(model).on(backbone, device), source, scheduler, workers, deadline)
        else:
            trial = trial_of_method(Store(source_url), settings, plan, scheduler, workers, deadline)
    metrics = _metrics(trial)
    publish(url, trial.tests, trial.catalogue, metrics)
    _log(metrics)
    return metrics


def _metrics(trial: Trial) -> dict[str, Any]:
    tests, catalogue, method = trial.tests, trial.catalogue, trial.method
    patients = Counter(catalogue.person[tests.took_part])
    is_of_decisions = are_decided(catalogue.inputs[tests.took_part])
    caveats = [*trial.caveats, *_on_unknown_patients(patients, trial), *([NO_RANDOM_SAMPLE] if is_of_decisions else [])]
    metrics = {"format_version": FORMAT_VERSION} | trial.design
    metrics |= {
        "protocol_note": " ".join([trial.design["protocol_note"], *caveats]),
        "caveats": caveats,
        "method": method.name,
        "settings": method.model_dump(mode="json"),
        "images": len(tests.took_part),
        "patients": len(patients.keys() - {None}),
        "groups": len(set(tests.groups[tests.took_part])),
        "left_out": trial.left_out,
        "splits_id": _splits_id(trial),
    }
    return metrics | figures(tests, method, catalogue.inputs)


def _on_unknown_patients(patients: Counter[Patient | None], trial: Trial) -> list[str]:
    if None not in patients:
        return []
    which = "NO PATIENTS ARE KNOWN" if len(patients) == 1 else f"No patient is known for {patients[None]} photos"
    harm = "the intervals are too narrow" if "model" in trial.design else "these figures are too high"
    return [f"{which}, so if anyone has several photos, {harm}. Give a 'patient' column."]


def _splits_id(trial: Trial) -> str:
    """The same for two evaluations only if their results can be paired."""
    tests, images = trial.tests, trial.catalogue.image
    labels = np.array(tests.targets.classes, object)[tests.labels]
    tested = [sorted(zip(images[one.split.test], labels[one.split.test], strict=True)) for one in tests.resamples]
    return f"{digest(trial.design['protocol'], tested):016x}"


def _log(metrics: dict[str, Any]) -> None:
    if metrics["left_out"]:
        log.info("Left out: %s.", in_words(metrics["left_out"]))
    log.info(
        "Accuracy %(accuracy).3f on %(images)d photos (always answering the commonest class: %(majority_accuracy).3f). "
        "Protocol %(protocol)s: %(protocol_note)s",
        metrics,
    )
    if (missed := metrics.get("severe_missed")) and missed["of"]:
        log.info(
            "Of %(of)d tests of severe legs, %(count)d were graded lower, and %(not_sent_to_review)d of those were not "
            "sent to review.",
            missed,
        )
    if (alarms := metrics.get("false_alarms")) and alarms["of"]:
        log.info("Of %(of)d tests of legs that are not severe, %(count)d raised a false alarm.", alarms)
