"""A store's photos as a finished model sees them: the cases that it is taught from."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from cvi_batch.clinical import SEVERITIES, UNMARKED, Concept
from cvi_batch.errors import InputError, Rejected
from cvi_batch.evaluation.answers import meanings_for
from cvi_batch.methods.base import Grounds
from cvi_batch.methods.description import Description
from cvi_batch.storage.model import Model
from cvi_batch.storage.samples import is_described
from cvi_batch.storage.store import Store

PART_WEIGHT = 0.5  # of a part of a leg, beside a whole photo
FEWEST_PATCHES = 5  # in a part, at the finest scale


class Example(NamedTuple):
    place: int  # of its photo in the store
    group: int
    grounds: Grounds
    label: int
    is_whole: bool  # a photo, and not just a part of its leg

    @property
    def weight(self) -> float:
        return 1 if self.is_whole else PART_WEIGHT


def examples_in(store: Store, model: Model, group_of: np.ndarray) -> Iterator[Example]:
    """Of the photos that the model grades. Their views are passed over, since they add nothing to a lesson."""
    photos = store.photos
    has_marks = (photos.annotated.values != "") & (model.classes == SEVERITIES)
    labels = _labels(photos.label.values, model) if photos.label.values.any() or not has_marks.any() else {}
    rows = store.photo_rows
    places = np.flatnonzero(is_described(store)[rows] & ((photos.label.values != "") | has_marks))
    samples = store.read(rows[places], model.method.layout)
    for place, (description, marks) in zip(places.tolist(), samples, strict=True):
        if label := photos.label.values[place]:
            with suppress(Rejected):
                yield Example(place, group_of[place], model.grounds(description), labels[label], is_whole=True)
        for part, severity in _parts(description, marks * has_marks[place]):
            with suppress(Rejected):
                yield Example(place, group_of[place], model.grounds(part), SEVERITIES.index(severity), is_whole=False)


def _labels(as_stored: np.ndarray, model: Model) -> dict[str, int]:
    meanings = meanings_for(model, as_stored)
    if strange := sorted(set(meanings.values()) - {"", *model.classes}):
        raise InputError(
            f"The base {model.name} has no class {', '.join(strange[:10])}, and cannot be taught a new one. "
            f"Its classes are {', '.join(model.classes)}."
        )
    return {label: model.classes.index(meaning) for label, meaning in meanings.items() if meaning}


def _parts(description: Description, marks: np.ndarray) -> Iterator[tuple[Description, str]]:
    """For each severity that is marked, the leg without its worse and its unmarked patches.

    One photo then has several grades, so a lesson learns where the disease is, and not what such photos look like.
    """
    for severity in SEVERITIES:
        own_marks = [concept.mark for concept in Concept if concept.severity == severity]
        chosen = (marks != UNMARKED) & (marks <= max(own_marks))
        if np.isin(marks, own_marks).any() and chosen[0].sum() >= FEWEST_PATCHES and chosen.any(1).all():
            yield description.only(chosen), severity
