"""Fit on one split and test on the rest, on a worker. Every method is evaluated here, so none can leak."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from cvi_batch.clinical import UNMARKED
from cvi_batch.cluster.bags import Bag, Element
from cvi_batch.errors import InputError, Rejected
from cvi_batch.evaluation.metrics import REFUSED, confusion
from cvi_batch.learning.splits import assign_folds
from cvi_batch.learning.targets import Targets
from cvi_batch.learning.threads import one_thread
from cvi_batch.methods.abilities import selected
from cvi_batch.methods.base import Method, Prediction
from cvi_batch.methods.cvi import concepts_of
from cvi_batch.methods.samples import UNLABELLED, Sample, Samples
from cvi_batch.storage.samples import gather, is_described
from cvi_batch.storage.store import Store

PAPERS_TRAINING_SHARE = 2 / 3


@dataclass(frozen=True)
class Split:
    repeat: int
    fold: int
    seed: int
    test: np.ndarray  # rows of the store, ascending


@dataclass(frozen=True)
class Evaluating:
    store: str = field(repr=False)
    method: Method
    groups: np.ndarray  # of every row
    published: bool  # the paper's protocol, which leaks


class Outcome(NamedTuple):
    """Of one test."""

    reason: str  # why it was refused or sent to review, if it was
    probabilities: np.ndarray | None = None  # None for a refusal

    @classmethod
    def of(cls, prediction: Prediction) -> Self:
        return cls(prediction.review.value if prediction.review else "", prediction.probabilities)


@dataclass(frozen=True)
class Tested:
    split: Split
    predicted: np.ndarray  # for each test row, a class or REFUSED
    probabilities: np.ndarray
    reasons: np.ndarray
    patches: np.ndarray | None = None  # a confusion matrix of concepts for each scale
    selected: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, split: Split, outcomes: Sequence[Outcome], targets: Targets) -> Self:
        refused = np.zeros(len(targets.classes))
        p = np.array([refused if one.probabilities is None else one.probabilities for one in outcomes])
        p = p.reshape(len(outcomes), len(refused))  # even of none
        reasons = np.array([one.reason for one in outcomes], object)
        return cls(split, np.where(p.any(1), targets.decide(p), REFUSED), p, reasons)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        split = replace(self.split, test=self.split.test[chosen])
        return type(self)(split, self.predicted[chosen], self.probabilities[chosen], self.reasons[chosen])

    def among(self, own_classes: Sequence[str], more_classes: Sequence[str]) -> Self:
        places = np.array([more_classes.index(name) for name in own_classes])
        p = np.zeros((len(self.predicted), len(more_classes)))
        p[:, places] = self.probabilities
        return replace(self, predicted=np.append(places, REFUSED)[self.predicted], probabilities=p)


def numbered_in_order(groups: np.ndarray) -> np.ndarray:
    """Each group is numbered by the place of its first photo."""
    first_photo_of: dict[int, int] = {}
    return np.array([first_photo_of.setdefault(group, place) for place, group in enumerate(groups)])


def make_splits(samples: Samples, names: np.ndarray, repeats: int, folds: int | None, seed: int) -> list[Split]:
    """Hold out a third of the groups in each repeat, or each of `folds` parts in turn."""
    # Splits must not depend on the order of a store's rows. So photos go by name, and groups by their first photo.
    by_name = samples[np.argsort(names)]
    groups = numbered_in_order(by_name.groups)
    parts = folds or 3
    splits = []
    for repeat, repeat_seed in enumerate(np.random.default_rng(seed).integers(2**31, size=repeats).tolist()):
        assigned = assign_folds(by_name.labels, groups, parts, repeat_seed)
        if len(set(assigned)) < parts:
            raise InputError(
                f"{len(samples)} photos in {len(set(groups))} groups (patients, or copies of one photo) "
                f"are too few to split {parts} ways."
            )
        for fold in range(folds or 1):
            splits.append(Split(repeat, fold, repeat_seed, np.sort(by_name.rows[assigned == fold])))
    return splits


def run_splits(splits: Bag) -> Bag:
    return splits.map(run_split)


def run_split(element: Element[Split, Evaluating]) -> Tested:
    split, run = element.item, element.shared
    store = Store(run.store)
    every_row = gather(store, run.method, run.groups)
    training, testing = (_as_published if run.published else _grouped)(every_row, split)
    described = is_described(store)
    with one_thread():
        fitted = run.method.fit(training[described[training.rows]], split.seed)
        # A photo with no features keeps the reason that it was rejected for.
        reasons = list(store.dataset.reason.values[split.test])
        return _test(run.method, fitted, testing[described[testing.rows]], split, reasons)


def _grouped(every_row: Samples, split: Split) -> tuple[Samples, Samples]:
    """The views and unlabelled photos of a test patient stay out of training as well."""
    testing = every_row[split.test]
    return every_row[~np.isin(every_row.groups, testing.groups)], testing


def _as_published(every_row: Samples, split: Split) -> tuple[Samples, Samples]:
    """Two thirds of the labelled patches of every photo train, and the rest test. Only image labels are held out."""

    def with_patches(for_training: bool) -> Samples:
        def read(rows: np.ndarray) -> Iterator[Sample]:
            for row, (description, marks) in zip(rows, every_row.read(rows), strict=True):
                trains = np.random.default_rng([split.seed, row]).random(marks.shape) < PAPERS_TRAINING_SHARE
                yield Sample(description, marks * (trains == for_training))

        return replace(every_row, read=read)

    labels = np.where(np.isin(every_row.photo_rows, split.test), UNLABELLED, every_row.labels)
    training = replace(with_patches(for_training=True), labels=labels, leaky=True)
    testing = with_patches(for_training=False)[split.test]
    return training, testing


def _test(method: Method, fitted: object, testing: Samples, split: Split, reasons: list[str]) -> Tested:
    concepts = len(method.concepts)
    patches = np.zeros((len(method.layout.scales), concepts, concepts + 1), int)
    outcomes = list(map(Outcome, reasons))
    for place, (description, marks) in zip(np.searchsorted(split.test, testing.rows), testing, strict=True):
        try:
            prediction = method.predict(fitted, description, testing.classes)
        except Rejected as rejection:
            outcomes[place] = Outcome(rejection.reason.value)
            continue
        outcomes[place] = Outcome.of(prediction)
        if prediction.concepts is not None:
            patches += [_patch_confusion(*by_scale) for by_scale in zip(marks, prediction.concepts, strict=True)]
    tested = Tested.of(split, outcomes, Targets(testing.classes, method.labels))
    return replace(tested, patches=patches, selected=selected(method, fitted))


def _patch_confusion(marks: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Over the marked patches of one scale. One that was taken to be off the leg counts as refused."""
    is_marked = marks != UNMARKED
    called = np.where(p.any(1), p.argmax(1), REFUSED)
    return confusion(concepts_of(marks[is_marked].astype(int)), called[is_marked], p.shape[1])
