"""Fit on one split and test on the rest, on a worker. Every method is evaluated here, so none can leak."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from cvi_batch.clinical import UNMARKED
from cvi_batch.cluster.bags import Bag, Element
from cvi_batch.errors import InputError, Rejected
from cvi_batch.evaluation.metrics import REFUSED, confusion
from cvi_batch.learning.splits import assign_folds
from cvi_batch.learning.targets import Targets
from cvi_batch.learning.threads import one_thread
from cvi_batch.methods.abilities import selected
from cvi_batch.methods.base import Method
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


@dataclass(frozen=True)
class Tested:
    split: Split
    predicted: np.ndarray  # for each test row, a class or REFUSED
    probabilities: np.ndarray
    reasons: list[str]  # why each row was refused or sent to review, if it was
    patches: np.ndarray  # a confusion matrix of concepts for each scale
    selected: dict[str, list[str]]


def make_splits(samples: Samples, names: np.ndarray, repeats: int, folds: int | None, seed: int) -> list[Split]:
    """Hold out a third of the groups in each repeat, or each of `folds` parts in turn."""
    # Splits must not depend on the order of a store's rows. So photos go by name, and groups by their first photo.
    by_name = samples[np.argsort(names)]
    first_photo_of: dict[int, int] = {}
    groups = np.array([first_photo_of.setdefault(group, place) for place, group in enumerate(by_name.groups)])
    parts = folds or 3
    splits = []
    for repeat, repeat_seed in enumerate(np.random.default_rng(seed).integers(2**31, size=repeats).tolist()):
        assigned = assign_folds(by_name.labels, groups, parts, repeat_seed)
        if len(set(assigned)) < parts:
            raise InputError(
                f"{len(samples)} photos in {len(first_photo_of)} groups (patients, or copies of one photo) "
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
    p = np.zeros((len(split.test), len(testing.classes)))
    for place, (description, marks) in zip(np.searchsorted(split.test, testing.rows), testing, strict=True):
        try:
            prediction = method.predict(fitted, description, testing.classes)
        except Rejected as rejection:
            reasons[place] = rejection.reason.value
            continue
        p[place] = prediction.probabilities
        reasons[place] = prediction.review.value if prediction.review else ""
        if prediction.concepts is not None:
            patches += [_patch_confusion(*by_scale) for by_scale in zip(marks, prediction.concepts, strict=True)]
    predicted = np.where(p.any(1), Targets(testing.classes, method.labels).decide(p), REFUSED)
    return Tested(split, predicted, p, reasons, patches, selected(method, fitted))


def _patch_confusion(marks: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Over the marked patches of one scale. One that was taken to be off the leg counts as refused."""
    is_marked = marks != UNMARKED
    called = np.where(p.any(1), p.argmax(1), REFUSED)
    return confusion(concepts_of(marks[is_marked].astype(int)), called[is_marked], p.shape[1])
