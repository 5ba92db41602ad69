"""A store's rows, gathered for training or testing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cvi_batch.clinical import Status
from cvi_batch.errors import InputError
from cvi_batch.imaging.copies import are_copies, near_copies
from cvi_batch.learning.splits import link
from cvi_batch.learning.targets import all_classes
from cvi_batch.methods.abilities import suited_to
from cvi_batch.methods.base import Method
from cvi_batch.methods.grader import Grader
from cvi_batch.methods.samples import UNLABELLED, Samples
from cvi_batch.patients import Patient
from cvi_batch.redaction import logger
from cvi_batch.storage.store import Store

FEW_PATIENTS = 3

log = logger(__name__)


def groups_of(store: Store) -> np.ndarray:
    """For each row. A photo's views are of its group."""
    photos = store.photos
    groups = grouped(store.patients, photos.sha256.values, photos.content.values, store.sketches)
    return groups.repeat(store.rows_per_photo)


def grouped(
    patients: Sequence[Patient | None], hashes: np.ndarray, contents: np.ndarray, sketches: Mapping[int, np.ndarray]
) -> np.ndarray:
    """For each photo. One patient, one file, and the copies of one picture each make a group."""
    # Identical pictures are linked anyway, and many of them would crowd out a picture's other copies.
    places = sorted(set(np.unique(contents, return_index=True)[1].tolist()) & sketches.keys())
    pairs = near_copies([sketches[place] for place in places])
    return link(patients, hashes, contents, pairs=((places[first], places[second]) for first, second in pairs))


def were_learned(sketches: Mapping[int, np.ndarray], photos: int, model: Grader) -> np.ndarray:
    """For each photo, whether the model has learned from it or from a copy of it, as far as its file says."""
    found = np.zeros(photos, bool)
    if model.experience.signatures is not None:
        found[list(sketches)] = are_copies(list(sketches.values()), model.experience.signatures)
    return found


def patients_among(store: Store, samples: Samples) -> Counter[Patient | None]:
    """How many of the samples each has. None has those with no patient."""
    return Counter(store.patients[row // store.rows_per_photo] for row in samples.rows)


def gather(store: Store, method: Method, groups: np.ndarray) -> Samples:
    """Every row of the store. Those with no features are left for the caller to deal with."""
    data = store.dataset
    labels_of_pictures = data.label.values[data.content.values != ""]
    classes = all_classes(set(labels_of_pictures) - {""}, method.labels)
    positions = {name: position for position, name in enumerate(classes)}
    rows = np.arange(data.sizes["image"])
    photo_rows = rows - rows % store.rows_per_photo
    return Samples(
        classes,
        partial(store.read, layout=method.layout),
        rows,
        photo_rows,
        labels=np.array([positions.get(label, UNLABELLED) for label in data.label.values]),
        groups=groups,
        annotated=data.annotated.values != "",
    )


def is_described(store: Store) -> np.ndarray:
    return store.dataset.status.values == Status.DESCRIBED


def prepare(store: Store, settings: Mapping[str, Any] | None) -> tuple[Method, Samples]:
    """The store's method under `settings`, and every row. The described ones are checked to be enough to learn from."""
    method = store.method_with(settings)
    store.check_serves(method)
    every_row = gather(store, method, groups_of(store))
    samples = every_row[is_described(store)]
    _warn_of_photos_without_features(store)
    _check_classes(samples.labelled(), store.name)
    return store.with_encoder(suited_to(method, samples)), every_row


def _warn_of_photos_without_features(store: Store) -> None:
    photos = store.photos
    reasons = Counter(photos.reason.values[photos.status.values != Status.DESCRIBED])
    if reasons:
        tally = ", ".join(f"{count} {reason}" for reason, count in reasons.items())
        log.warning("%d photos in the store have no features: %s.", reasons.total(), tally)


def _check_classes(samples: Samples, store: str) -> None:
    patients_by_class = set(zip(samples.label_names(), samples.groups, strict=True))
    patients = Counter(str(name) for name, _ in patients_by_class)
    if len(patients) < 2:
        raise InputError(
            f"Training needs photos of at least two classes, and {store} has {len(patients)}. "
            "Put the photos in class folders, or give a manifest with a 'label' column."
        )
    if rare := sorted(name for name, count in patients.items() if count < FEW_PATIENTS):
        log.warning("Classes with photos of only one or two patients: %d, such as %s.", len(rare), rare[:5])
