"""A store -> a model file."""

import logging
from collections.abc import Mapping
from typing import Any

from cvi_batch.errors import InputError
from cvi_batch.learning.threads import one_thread
from cvi_batch.methods.base import UNLABELLED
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
    """Fit the store's method on all of its photos. `figures`, from `evaluate`, are kept in the model file."""
    url = files.url_of(out)
    if files.kind(url) == "directory":
        raise InputError(f"{url} is a folder. Name a file for the model.")
    method, samples = prepare(Store(files.url_of(store)), settings)
    photos = samples[samples.views == 0]
    labelled = photos[photos.labels != UNLABELLED]
    log.info("Training %s on %d labelled photos.", method.name, len(labelled))
    with one_thread():
        arrays = method.fit(samples, seed)
    trained_on = {
        "images": len(labelled),
        "groups": len(set(labelled.groups)),
        "classes": {name: int((labelled.labels == k).sum()) for k, name in enumerate(samples.classes)},
        "unlabelled": len(photos) - len(labelled),
        "views": len(samples) - len(photos),
        "seed": seed,
    }
    model = save_model(Model(method, samples.classes, arrays, trained_on, dict(figures or {})), url)
    log.info("Wrote the model %s to %s.", model.model_id, url)
    return model
