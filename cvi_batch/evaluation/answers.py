"""What a finished model says of each labelled photo of a source or a store."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvi_batch.clinical import SEVERITIES, Status, are_severities
from cvi_batch.cluster.bags import Bag, batches_of
from cvi_batch.cluster.connect import Scheduler
from cvi_batch.cluster.fan_out import fan_out
from cvi_batch.errors import InputError, Rejected
from cvi_batch.evaluation.folds import Outcome
from cvi_batch.imaging.copies import sketch
from cvi_batch.imaging.thumbnail import thumbnail
from cvi_batch.methods.description import Description
from cvi_batch.patients import Patient
from cvi_batch.sources.entries import Source
from cvi_batch.sources.grading import Graded, Grading, grade
from cvi_batch.sources.items import Item
from cvi_batch.sources.labels import in_terms_of
from cvi_batch.sources.reading import content_hash, decode, read
from cvi_batch.sources.workers import ready_to_run, workers_for
from cvi_batch.storage.model import Model
from cvi_batch.storage.samples import is_described
from cvi_batch.storage.store import Store
from cvi_batch.waiting import Deadline

BATCH_SIZE = 8
MISTAKE_SIDE = 512  # px, of a picture that the report may show


class Answer(NamedTuple):
    image: str
    label: str  # in the model's terms
    patient: str  # as it was typed
    person: Patient | None
    inputs: str
    outcome: Outcome
    sha256: str
    content: str = ""  # empty unless it is a picture, which the model graded or rejected
    sketch: np.ndarray | None = None
    picture: str = ""  # only if the model got it wrong


def meanings_for(model: Model, labels: Iterable[str]) -> dict[str, str]:
    """Each label in the model's terms. A class that it never learned is still tested, unless it must be a mistake."""
    meanings = in_terms_of(model.classes, labels)
    used = set(meanings.values()) - {""}
    if not used:
        raise InputError("There is no labelled photo. Use class folders, or a manifest with a 'label' column.")
    is_of_severities = are_severities(model.classes)
    strange = used - set(SEVERITIES if is_of_severities else model.classes)
    if strange and (is_of_severities or strange == used):
        known = "mild, moderate, severe, C0 to C6, or a finding such as varicose or ulcer"
        raise InputError(
            f"The model {model.name} has no grade for the labels {', '.join(map(repr, sorted(strange)[:10]))}. "
            f"A label has to be {known if is_of_severities else 'one of ' + ', '.join(model.classes)}."
        )
    return meanings


def answers_from_store(store: Store, model: Model) -> Iterator[Answer]:
    store.check_serves_model(model)
    meanings = meanings_for(model, store.photos.label.values)
    described = store.read(store.photo_rows[is_described(store)[store.photo_rows]], model.method.layout)
    for place, photo in enumerate(store.photo_records()):
        outcome = Outcome(photo.reason)
        if photo.status == Status.DESCRIBED:
            outcome = _outcome(model, next(described).description)
        label, person = meanings[photo.label], store.patients[place]
        answer = Answer(photo.image, label, photo.patient, person, photo.inputs, outcome, photo.sha256)
        if photo.content and photo.status != Status.FAILED:
            picture = "" if _is_right(answer, model) else store.thumbnail(store.photo_rows[place])
            answer = answer._replace(content=photo.content, sketch=store.sketches[place], picture=picture)
        yield answer


def _outcome(model: Model, description: Description) -> Outcome:
    try:
        return Outcome.of(model.predict(description))
    except Rejected as rejection:
        return Outcome(rejection.reason.value)


def answers_from_source(
    items: Sequence[Item], source: Source, model: Model, scheduler: Scheduler, workers: int | None, deadline: Deadline
) -> list[Answer]:
    """Of those that have a label, on the workers and by the same path as `score`."""
    meanings = meanings_for(model, (item.label for item in items))
    batches = batches_of([replace(item, label=meanings[item.label]) for item in items if item.label], BATCH_SIZE)
    model = replace(model, method=ready_to_run(model.method, scheduler, workers))
    run = Grading(method=model.method, limits=source.limits, model=model)
    with workers_for(model.method, source.url, None, len(batches), scheduler, workers, deadline) as runner:
        return fan_out(runner, answer_for_photos, run, batches, "Grading", run.blame)


def answer_for_photos(photos: Bag) -> Bag:
    return photos.map(read).map(decode).map(grade).map(_as_answer)


def _as_answer(graded: Graded[Grading]) -> Answer:
    upload, item, fault = graded.upload, graded.upload.item, graded.upload.fault
    outcome = Outcome.of(graded.prediction) if graded.prediction else Outcome(fault.reason.value if fault else "")
    patient = dict(item.columns).get("patient", "")
    answer = Answer(item.image, item.label, patient, item.patient, item.inputs or "{}", outcome, upload.sha256)
    if not upload.photo or (fault and fault.status == Status.FAILED):
        return answer
    pixels = upload.photo.pixels
    return answer._replace(
        content=content_hash(upload.photo),
        sketch=sketch(thumbnail(pixels)),
        picture="" if _is_right(answer, upload.run.model) else thumbnail(pixels, MISTAKE_SIDE),
    )


def _is_right(answer: Answer, model: Model) -> bool:
    p = answer.outcome.probabilities
    return p is not None and model.classes[model.targets.decide(p)] == answer.label
