"""A store's photos, gathered for training or testing."""

import logging
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from cvi_batch.errors import InputError
from cvi_batch.learning.splits import link
from cvi_batch.learning.targets import all_classes
from cvi_batch.methods.base import UNLABELLED, Method, Samples
from cvi_batch.storage.store import DESCRIBED, Store

log = logging.getLogger(__name__)


def gather(store: Store, method: Method) -> Samples:
    """Every row of the store. Those with no features are left for the caller to deal with."""
    table = store.table
    classes = all_classes(set(table["label"][table["content"] != ""]) - {""}, method.labels)
    labels = np.array([classes.index(label) if label in classes else UNLABELLED for label in table["label"]])
    patients = [patient.strip().casefold() for patient in table["patient"]]
    groups = link(
        patients, table["sha256"], table["content"], np.where(table["parent"] == "", table["image"], table["parent"])
    )
    read = partial(store.read, scales=method.layout.scales)
    rows = np.arange(len(labels))
    return Samples(classes, labels, groups, rows, read, table["annotated"] != "", rows % (1 + method.view_count))


def prepare(store: Store, settings: Mapping[str, Any] | None) -> tuple[Method, Samples]:
    """The store's method under `settings`, and the described photos, checked to be enough to learn from."""
    method = store.method_with(settings)
    store.check_serves(method)
    described = store.table["status"] == DESCRIBED
    samples = gather(store, method)[described]
    if (lacking := ~described & (store.table["parent"] == "")).any():
        reasons = ", ".join(f"{n} {reason}" for reason, n in Counter(store.table["reason"][lacking]).items())
        log.warning("%d photos in the store have no features: %s.", lacking.sum(), reasons)
    patients = Counter(
        label for label, _ in set(zip(samples.labels, samples.groups, strict=True)) if label != UNLABELLED
    )
    if len(patients) < 2:
        raise InputError(
            f"Training needs photos of at least two classes, and {store.url} has {len(patients)}. "
            "Put the photos in class folders, or give a manifest with a 'label' column."
        )
    if rare := sorted(samples.classes[label] for label, count in patients.items() if count < 3):
        log.warning("%d classes have photos of only one or two patients, such as %s.", len(rare), rare[:5])
    return method.suited_to(samples).using(store.encoder()), samples
