"""A store -> a model file."""

import logging
from collections.abc import Mapping
from typing import Any

from cvi_batch.errors import InputError
from cvi_batch.learning.threads import one_thread
from cvi_batch.storage import files
from cvi_batch.storage.model import Model, save_model
from cvi_batch.storage.samples import prepare
from cvi_batch.storage.store import Store

log = logging.getLogger(__name__)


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
        raise InputError(f"{url} is a folder. Name a file for the model.")
    method, samples = prepare(Store(files.url_of(store)), settings)
    photos = samples.photos()
    labelled = photos.labelled()
    log.info("Training %s on %d labelled photos.", method.name, len(labelled))
    with one_thread():
        fitted = method.fit(samples, seed)
    trained_on = {
        "images": len(labelled),
        "groups": len(set(labelled.groups)),
        "classes": {name: int((labelled.labels == k).sum()) for k, name in enumerate(samples.classes)},
        "unlabelled": len(photos) - len(labelled),
        "views": len(samples) - len(photos),
        "seed": seed,
    }
    model = save_model(Model(method, samples.classes, fitted, trained_on, dict(figures or {})), url)
    log.info("Wrote the model %s to %s.", model.model_id, url)
    return model
