"""A finished model -> one test of each labelled photo that it has not learned from."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from cvi_batch.clinical import SEVERITIES, Reason, Status, are_severities
from cvi_batch.cluster.connect import Scheduler
from cvi_batch.errors import InputError
from cvi_batch.evaluation.answers import Answer, answers_from_source, answers_from_store
from cvi_batch.evaluation.catalogue import Catalogue
from cvi_batch.evaluation.folds import Split, Tested, numbered_in_order
from cvi_batch.evaluation.tests import TestsOfModel, Trial
from cvi_batch.learning.targets import Targets
from cvi_batch.learning.threads import one_thread
from cvi_batch.methods.samples import UNLABELLED
from cvi_batch.review.graded import labelled_photos
from cvi_batch.sources.entries import Source, in_words
from cvi_batch.sources.labels import LabelColumns
from cvi_batch.sources.litter import NOTE, SYSTEM
from cvi_batch.storage.model import Model
from cvi_batch.storage.samples import grouped, were_learned
from cvi_batch.storage.store import Store, is_store
from cvi_batch.waiting import Deadline

PROTOCOL = {
    "protocol": "finished",
    "protocol_note": "A finished model was tested as it is. Nothing was fitted.",
}
NO_RECORD = "This model's file does not say which photos it learned from. If any are here, these figures are too high."


def trial_of_model(
    model: Model, source: Source, scheduler: Scheduler, workers: int | None, deadline: Deadline
) -> Trial:
    if is_store(source.url):
        with one_thread():
            return _trial(model, answers_from_store(Store(source.url), model))
    source, listing = labelled_photos(source, LabelColumns(model.method.labels, model.method.hierarchy))
    trial = _trial(model, answers_from_source(listing.items, source, model, scheduler, workers, deadline))
    never_read = Counter(kind for kind in listing.passed_over_by_kind().elements() if kind not in (NOTE, SYSTEM))
    never_read.update("unlabelled" for item in listing.items if not item.label)
    return replace(trial, left_out=trial.left_out | never_read, caveats=[*trial.caveats, *listing.problems])


def _trial(model: Model, in_any_order: Iterable[Answer]) -> Trial:
    answers = sorted(in_any_order, key=lambda answer: answer.image)

    def column(name: str) -> np.ndarray:
        return np.fromiter((getattr(answer, name) for answer in answers), object)

    sketches = {place: answer.sketch for place, answer in enumerate(answers) if answer.sketch is not None}
    groups = numbered_in_order(grouped(list(column("person")), column("sha256"), column("content"), sketches))
    learned = were_learned(sketches, len(answers), model)
    why_not = list(map(_why_not_tested, answers, learned, np.isin(groups, groups[learned]), strict=True))
    left_out = dict(Counter(filter(None, why_not)))
    rows = np.flatnonzero([not reason for reason in why_not])
    if not len(rows):
        raise InputError(f"No photo is left to test {model.name} on. Left out: {in_words(left_out)}.")

    classes = _classes(model, column("label")[rows])
    labels = np.array([classes.index(label) if label in classes else UNLABELLED for label in column("label")])
    tested = Tested.of(Split(0, 0, 0, rows), [answers[row].outcome for row in rows], model.targets)
    targets = Targets(classes, model.method.labels)
    tests = TestsOfModel([tested.among(model.classes, classes)], labels, groups, rows, targets)
    pictures = column("picture")
    catalogue = Catalogue(column("image"), column("patient"), column("person"), column("inputs"), pictures.item)
    design = PROTOCOL | {"model": model.name, "model_id": model.model_id}
    caveats = [NO_RECORD] if model.experience.signatures is None else []
    if failed := sum(left_out.get(reason, 0) for reason in Reason if reason.status == Status.FAILED):
        caveats.append(f"{failed} photos could not be read or graded, through no fault of their own. Run this again.")
    return Trial(tests, catalogue, model.method, design, left_out, caveats + model.warnings)


def _why_not_tested(answer: Answer, was_learned: bool, is_of_learned_group: bool) -> str:
    """A photo that the model refused is tested, and counts as wrong. A file that is no photo is not."""
    if not answer.content:
        return answer.outcome.reason
    if not answer.label:
        return "unlabelled"
    if was_learned:
        return "trained_on"
    return "patient_trained_on" if is_of_learned_group else ""


def _classes(model: Model, labels: Sequence[str] | np.ndarray) -> tuple[str, ...]:
    """With any that the model never learned, and so always gets wrong."""
    return SEVERITIES if are_severities(model.classes) else tuple(sorted({*model.classes, *labels}))
