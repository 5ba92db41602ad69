"""A store -> a model file: fitted from nothing, or a finished model that is taught its labels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cvi_batch.errors import InputError
from cvi_batch.learning.threads import one_thread
from cvi_batch.redaction import logger
from cvi_batch.storage import files
from cvi_batch.storage.model import BUNDLED, Model, load_model, save_model
from cvi_batch.storage.samples import is_described, patients_among, prepare
from cvi_batch.storage.store import Store
from cvi_batch.training.experience import first_experience
from cvi_batch.training.teach import taught_model

log = logger(__name__)


@files.storage_errors()
def train(
    store: files.PathLike,
    out: files.PathLike,
    *,
    base: files.PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    figures: Mapping[str, Any] | None = None,
) -> Model:
    """Fit the store's method on all of its photos, or teach a finished model their labels.

    Parameters
    ----------
    store
        A feature store made by `extract`.
    out
        The model file to write.
    base
        A bundled model's name or a model file, to teach. It keeps what it knows, and takes the lesson only if that
        helps on held-out patients. The result's `figures` say whether it did.
    settings
        Any of the method's settings that do not shape the stored features. With a base, only its thresholds.
    seed
        Fixes every random choice.
    figures
        Figures from `evaluate`, to keep in the file of a model with no base.

    Examples
    --------
    >>> model = cvi_batch.train("features.zarr", "linear.safetensors", settings={"concept_kernel": "linear"})
    >>> model.classes, model.trained_on["images"]
    (('mild', 'moderate', 'severe'), 20)
    """
    url = files.url_of(out)
    if files.kind(url) == "directory":
        raise InputError(f"{files.shown(url)} is a folder. Name a file for the model.")
    if base and base not in BUNDLED and files.url_of(base) == url:
        raise InputError(f"{files.shown(url)} is the base. Name another file, so that you can go back to this one.")
    opened = Store(files.url_of(store))
    with one_thread():
        if base:
            model = taught_model(load_model(base), opened, settings, seed)
        else:
            model = replace(_fitted_model(opened, settings, seed), figures=dict(figures or {}))
    model = save_model(model, url)
    for warning in model.warnings:
        log.warning("%s", warning)
    log.info("Wrote the model %s to %s.", model.model_id, files.shown(url))
    return model


def _fitted_model(store: Store, settings: Mapping[str, Any] | None, seed: int) -> Model:
    method, every_row = prepare(store, settings)
    samples = every_row[is_described(store)]
    photos = samples.photos()
    labelled = photos.labelled()
    patients = len(patients_among(store, labelled).keys() - {None})
    whose = f"of {patients} patients" if patients else "with no patients known"
    log.info("Training %s on %d labelled photos, %s.", method.name, len(labelled), whose)
    trained_on = {
        "images": len(labelled),
        "patients": patients,
        "groups": len(set(labelled.groups)),
        "classes": {name: int((labelled.labels == k).sum()) for k, name in enumerate(samples.classes)},
        "unlabelled": len(photos) - len(labelled),
        "views": len(samples) - len(photos),
        "seed": seed,
    }
    model = Model(method, samples.classes, method.fit(samples, seed), trained_on, figures={})
    return replace(model, experience=first_experience(model, store, samples, seed))
