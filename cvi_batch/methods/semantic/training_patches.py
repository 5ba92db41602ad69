"""Which patches the concept classifiers learn from: the marked ones, and the hardest of healthy legs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cvi_batch.clinical import UNMARKED, Concept
from cvi_batch.errors import InputError
from cvi_batch.learning.standardising import Standardiser
from cvi_batch.methods import cvi
from cvi_batch.methods.samples import Samples
from cvi_batch.methods.semantic.patch_features import classifier_inputs
from cvi_batch.methods.semantic.vocabulary import DEFAULT_WORDS

MOST_PATCHES = 6000  # per scale: an SVM's fitting time is quadratic in them
MOST_HEALTHY_LEGS = 100
HARD_SKIN = 450  # px: from each healthy leg, as many hard patches are taken as would make a line this long


@dataclass(frozen=True)
class Patches:
    x: np.ndarray
    concepts: np.ndarray
    folds: np.ndarray  # of their photos

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.x for part in parts]),
            np.concatenate([part.concepts for part in parts]),
            np.concatenate([part.folds for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(self.x[chosen], self.concepts[chosen], self.folds[chosen])


def training_patches(samples: Samples, folds: np.ndarray, scales: Sequence[int], seed: int) -> dict[int, Patches]:
    """By scale."""
    rng = np.random.default_rng(seed)
    marked, healthy = _gather(samples[samples.annotated], folds[samples.annotated], scales)
    chosen = {}
    for size in scales:
        known = Patches.joined(marked[size]) if marked[size] else None
        if not known or len(set(known.concepts)) < 2 or len(set(known.folds)) < 2:
            raise InputError(
                f"Too few patch labels at {size} px: it takes two concepts, on several photos. "
                f"Label more, or set vocabulary={DEFAULT_WORDS} to do without."
            )
        patches = Patches.joined([known, *_more_normal_skin(known, healthy[size], HARD_SKIN // size, rng)])
        chosen[size] = patches[rng.permutation(len(patches))[:MOST_PATCHES]]
    return chosen


def _gather(
    samples: Samples, folds: np.ndarray, scales: Sequence[int]
) -> tuple[dict[int, list[Patches]], dict[int, list[Patches]]]:
    """By scale and then by leg: the marked patches, and the unmarked ones of healthy legs."""
    marked: dict[int, list[Patches]] = {size: [] for size in scales}
    healthy: dict[int, list[Patches]] = {size: [] for size in scales}
    for (description, marks), label, fold in zip(samples, samples.label_names(), folds, strict=True):
        is_healthy = label is not None and not samples.leaky and cvi.worst(marks, label) is Concept.NORMAL
        for place, (size, x) in enumerate(zip(scales, classifier_inputs(description), strict=True)):
            own_marks = marks[place, description.kept[place]].astype(int)
            is_marked = own_marks != UNMARKED
            concepts = np.where(is_marked, cvi.concepts_of(own_marks), Concept.NORMAL)
            patches = Patches(x, concepts, np.full(len(x), fold))
            marked[size].append(patches[is_marked])
            if is_healthy and len(healthy[size]) < MOST_HEALTHY_LEGS:
                healthy[size].append(patches[~is_marked])
    return marked, healthy


def _more_normal_skin(
    marked: Patches, healthy_legs: list[Patches], count: int, rng: np.random.Generator
) -> Iterator[Patches]:
    """Doctors mark smooth skin as normal, but the knee, foot and shadows of a healthy leg are normal too.

    From each such leg, take the `count` patches that look most like disease, and half as many at random.
    """
    if not any(healthy_legs):
        return
    likeness = _likeness_to_disease(marked, Patches.joined(healthy_legs).x)
    ends = np.cumsum([len(leg) for leg in healthy_legs])
    for leg, own_likeness in zip(healthy_legs, np.split(likeness, ends[:-1]), strict=True):
        hardest = np.argsort(-own_likeness)[:count]
        at_random = rng.permutation(len(leg))[: count // 2]
        yield leg[np.union1d(hardest, at_random)]


def _likeness_to_disease(marked: Patches, candidates: np.ndarray) -> np.ndarray:
    """To a quick linear model."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    classes = np.unique(marked.concepts)
    if Concept.NORMAL not in classes or len(marked) <= len(classes):
        return np.zeros(len(candidates))
    standardiser = Standardiser.of(marked.x)
    model = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1, priors=np.full(len(classes), 1 / len(classes)))
    model.fit(standardiser(marked.x), marked.concepts)
    return 1 - model.predict_proba(standardiser(candidates))[:, Concept.NORMAL]
