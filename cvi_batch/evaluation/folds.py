"""Fit on one split and test on the rest, on a worker. Every method is evaluated here, so none can leak."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cvi_batch.cluster.fanout import Batch
from cvi_batch.errors import InputError, Rejected
from cvi_batch.evaluation.metrics import REFUSED, confusion
from cvi_batch.learning.splits import assign_folds
from cvi_batch.learning.targets import Targets
from cvi_batch.learning.threads import one_thread
from cvi_batch.methods.base import UNLABELLED, Description, Method, Samples
from cvi_batch.storage.samples import gather
from cvi_batch.storage.store import DESCRIBED, Store


@dataclass(frozen=True)
class Split:
    repeat: int
    fold: int
    seed: int
    test: np.ndarray  # rows of the store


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
    order = np.argsort(names)  # so that splits do not depend on the order of a store's rows
    groups = np.unique(samples.groups[order], return_index=True, return_inverse=True)
    splits = []
    for repeat, repeat_seed in enumerate(np.random.default_rng(seed).integers(2**31, size=repeats).tolist()):
        assigned = assign_folds(samples.labels[order], groups[1][groups[2]], folds or 3, repeat_seed)
        if len(set(assigned)) < (folds or 3):
            raise InputError(
                f"{len(samples)} photos in {len(groups[0])} groups (patients, or copies of one photo) "
                f"are too few to split {folds or 3} ways."
            )
        for fold in range(folds or 1):
            splits.append(Split(repeat, fold, repeat_seed, np.sort(samples.rows[order][assigned == fold])))
    return splits


@dataclass(frozen=True)
class RunSplit:
    store: str
    method: Method
    published: bool

    def __call__(self, batch: Batch[Split]) -> Tested:
        (split,) = batch.items
        store = Store(self.store)
        samples, described = gather(store, self.method), store.table["status"] == DESCRIBED
        tested = np.isin(samples.rows, split.test)
        if self.published:
            training = replace(_share_patches(samples, split.seed, True), leaky=True)
            training = replace(
                training, labels=np.where(tested[samples.rows - samples.views], UNLABELLED, samples.labels)
            )[described]
            samples = _share_patches(samples, split.seed, False)
        else:  # unlabelled photos of a test patient stay out as well
            training = samples[described & ~np.isin(samples.groups, samples.groups[tested])]
        with one_thread():
            arrays = self.method.fit(training, split.seed)

        concepts = len(self.method.concepts)
        patches = np.zeros((len(self.method.layout.scales), concepts, concepts + 1), int)
        p = np.zeros((len(split.test), len(samples.classes)))
        reasons = list(store.table["reason"][split.test])
        places = np.flatnonzero(described[split.test])
        for place, (description, marks) in zip(places, samples[tested & described], strict=True):
            try:
                prediction = self.method.predict(arrays, description, samples.classes)
            except Rejected as rejection:
                reasons[place] = rejection.reason
                continue
            p[place], reasons[place] = (prediction.probabilities, prediction.review[0] if prediction.review else "")
            if prediction.concepts is not None:
                for scale, (truth, found) in enumerate(zip(marks, prediction.concepts, strict=True)):
                    called = np.where(found.any(1), found.argmax(1), REFUSED)
                    patches[scale] += confusion(truth[truth > 0] - 1, called[truth > 0], concepts)
        predicted = np.where(p.any(1), Targets(samples.classes, self.method.labels).decide(p), REFUSED)
        return Tested(split, predicted, p, reasons, patches, self.method.selected(arrays))


def _share_patches(samples: Samples, seed: int, training: bool) -> Samples:
    """The paper's split: two thirds of the labelled patches of every photo train, and the rest test."""

    def read(rows: np.ndarray) -> Iterator[tuple[Description, np.ndarray]]:
        for row, (description, marks) in zip(rows, samples.read(rows), strict=True):
            yield (description, marks * ((np.random.default_rng([seed, row]).random(marks.shape) < 2 / 3) == training))

    return replace(samples, read=read)
