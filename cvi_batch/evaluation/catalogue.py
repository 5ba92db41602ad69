"""What an evaluation knows of its photos, whether they came from a store or straight from a source."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from cvi_batch.storage.store import Store


@dataclass(frozen=True)
class Catalogue:
    """Each array has a value for each row."""

    image: np.ndarray
    patient: np.ndarray  # as it was typed
    person: np.ndarray  # the `Patient`, or None
    inputs: np.ndarray  # the manifest's row, as JSON
    thumbnail: Callable[[int], str]

    @classmethod
    def of(cls, store: Store) -> Self:
        data = store.dataset
        people = np.fromiter(store.patients, object).repeat(store.rows_per_photo)
        return cls(data.image.values, data.patient.values, people, data.inputs.values, store.thumbnail)
