"""A finished model and a store -> the model with one more lesson, if held-out patients show that it helps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cvi_batch.errors import InputError
from cvi_batch.evaluation.folds import Outcome, Split, Tested
from cvi_batch.learning.lesson import fit_lesson
from cvi_batch.learning.splits import assign_folds
from cvi_batch.methods import make_method
from cvi_batch.methods.teaching import cases_of
from cvi_batch.redaction import logger
from cvi_batch.review.graded import NO_RANDOM_SAMPLE, are_decided
from cvi_batch.storage.model import Model
from cvi_batch.storage.samples import groups_of, were_learned
from cvi_batch.storage.store import Store
from cvi_batch.training.examples import Example, examples_in
from cvi_batch.training.experience import with_more
from cvi_batch.training.verdict import HeldOut, Verdict, common_grades, too_little

FOLDS = 10
NO_MEMORY = (
    "%s has no memory of its training, which format 1 did not keep. Severe legs and ulcers are safe all the same, "
    "but other grades may drift on photos unlike yours."
)

log = logger(__name__)


def taught_model(base: Model, store: Store, settings: Mapping[str, Any] | None, seed: int) -> Model:
    store.check_serves_model(base)
    base = _with_thresholds(base, settings or {})
    group_of = groups_of(store)[:: store.rows_per_photo]
    examples = list(examples_in(store, base, group_of))
    photos = [example for example in examples if example.is_whole]
    parts = len(examples) - len(photos)
    log.info("Teaching %s %d labelled photos, and %d parts of legs with patch labels.", base.name, len(photos), parts)
    if ungraded := np.count_nonzero(store.photos.label.values) - len(photos):
        log.warning("%d labelled photos teach nothing, since they cannot be read or are rejected.", ungraded)
    if base.experience.memory is None:
        log.warning(NO_MEMORY, base.name)

    verdict = _verdict(base, examples, group_of[were_learned(store.sketches, len(group_of), base)], seed)
    words = [verdict.words]
    if not verdict.is_gain:
        words.append(f"So the new file grades exactly as its base does{', thresholds aside' if settings else ''}.")
    if are_decided(store.photos.inputs.values):
        words.append(NO_RANDOM_SAMPLE)
    (log.info if verdict.is_gain else log.warning)("%s", " ".join(words))

    model = base
    if verdict.is_gain:
        model = _with_lesson(base, examples)
        places = np.unique([example.place for example in examples])
        experience = with_more(model.experience, store, places, [example.grounds for example in examples], seed)
        model = replace(model, experience=experience)
    record = {"base": base.name, "base_id": base.model_id, "finding": verdict.finding, "images": len(photos)}
    record |= {"classes": {name: sum(one.label == k for one in photos) for k, name in enumerate(base.classes)}}
    record |= {"parts": parts, "seed": seed}
    figures = {"protocol": "taught", "finding": verdict.finding, "verdict": " ".join(words)} | verdict.figures
    return replace(model, taught_on=[*base.taught_on, record], figures=figures)


def _with_thresholds(base: Model, settings: Mapping[str, Any]) -> Model:
    if others := [key for key in settings if key.partition(".")[0] != "thresholds"]:
        raise InputError(f"A base is not fitted again, so only its thresholds can be set, and not {others[0]}.")
    changed = make_method(base.method.name, base.method.model_dump(), settings)
    return replace(base, method=base.method.model_copy(update={"thresholds": changed.thresholds}))


def _with_lesson(base: Model, examples: Sequence[Example]) -> Model:
    """Between the grades that several patients have, so labels with no severe leg say nothing about severe.

    Ulcers do not count towards that. No lesson can lose them, so they cannot show that fainter disease would be lost.
    """
    grades = common_grades(*_labels_and_groups([example for example in examples if not example.grounds.ulcer]))
    if len(grades) < 2:
        return base
    examples = [example for example in examples if example.label in grades]
    cases = cases_of([example.grounds for example in examples])
    labels, weights = np.array([example.label for example in examples]), np.array([one.weight for one in examples])
    lessons = [*base.lessons, fit_lesson(cases, labels, weights, base.experience.memory, base.lessons)]
    return replace(base, experience=replace(base.experience, lessons=dict(enumerate(lessons))))


def _labels_and_groups(examples: Sequence[Example]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([one.label for one in examples], int), np.array([one.group for one in examples], int)


def _verdict(base: Model, examples: list[Example], familiar_groups: np.ndarray, seed: int) -> Verdict:
    """Each patient is held out once. Those that the base has learned from would flatter it, so they only teach."""
    familiar = set(familiar_groups)
    tests = [example for example in examples if example.is_whole and example.group not in familiar]
    labels, groups = _labels_and_groups(tests)

    def tested(models: Sequence[Model]) -> Tested:
        outcomes = [Outcome.of(model.conclude(test.grounds)) for model, test in zip(models, tests, strict=True)]
        return Tested.of(Split(0, 0, seed, np.arange(len(tests))), outcomes, base.targets)

    by_base = tested([base] * len(tests))
    if verdict := too_little(labels, groups, by_base):
        return verdict
    folds = assign_folds(labels, groups, FOLDS, seed)
    without = {}
    for fold in np.unique(folds):
        held_out = set(groups[folds == fold])
        without[fold] = _with_lesson(base, [example for example in examples if example.group not in held_out])
    return HeldOut(base.classes, labels, groups, by_base, tested([without[fold] for fold in folds])).verdict()
