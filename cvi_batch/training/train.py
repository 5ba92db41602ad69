"""A store -> a model file."""

from collections.abc import Mapping
from typing import Any

from cvi_batch.errors import InputError
from cvi_batch.learning.threads import one_thread
from cvi_batch.redaction import logger
from cvi_batch.storage import files
from cvi_batch.storage.model import Model, save_model
from cvi_batch.storage.samples import is_described, patients_among, prepare
from cvi_batch.storage.store import Store

log = logger(__name__)


@files.storage_errors()
def train(
    store: files.PathLike,
    out: files.PathLike,
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    figures: Mapping[str, Any] | None = None,
) -> Model:
    """Fit the store's method on all of its photos.

    Parameters
    ----------
    store
        A feature store made by `extract`.
    out
        The model file to write.
    settings
        Any of the method's settings that do not shape the stored features.
    seed
        Fixes every random choice.
    figures
        Figures from `evaluate`, to keep in the model file.

    Examples
    --------
    >>> model = cvi_batch.train("features.zarr", "linear.safetensors", settings={"concept_kernel": "linear"})
    >>> model.classes, model.trained_on["images"]
    (('mild', 'moderate', 'severe'), 20)
    """
    url = files.url_of(out)
    if files.kind(url) == "directory":
        raise InputError(f"{files.shown(url)} is a folder. Name a file for the model.")
    opened = Store(files.url_of(store))
    method, every_row = prepare(opened, settings)
    samples = every_row[is_described(opened)]
    photos = samples.photos()
    labelled = photos.labelled()
    patients = len(patients_among(opened, labelled).keys() - {None})
    whose = f"of {patients} patients" if patients else "with no patients known"
    log.info("Training %s on %d labelled photos, %s.", method.name, len(labelled), whose)
    with one_thread():
        fitted = method.fit(samples, seed)
    trained_on = {
        "images": len(labelled),
        "patients": patients,
        "groups": len(set(labelled.groups)),
        "classes": {name: int((labelled.labels == k).sum()) for k, name in enumerate(samples.classes)},
        "unlabelled": len(photos) - len(labelled),
        "views": len(samples) - len(photos),
        "seed": seed,
    }
    model = save_model(Model(method, samples.classes, fitted, trained_on, dict(figures or {})), url)
    log.info("Wrote the model %s to %s.", model.model_id, files.shown(url))
    return model
