"""What the two CVI methods share: the band, and one account of a graded leg."""

from dataclasses import dataclass

import numpy as np

from cvi_batch.clinical import CONCEPTS, SEVERITIES, UNMARKED, Concept, Reason
from cvi_batch.learning.classifier import Classifier, FittedClassifier
from cvi_batch.learning.svm import Svm

COLUMNS: dict[str, type] = {"band": str} | {f"share_{concept}": float for concept in CONCEPTS}
STRONGEST = 3  # patches that stand for a finding which is spread too thinly to win any
SUSPICIONS: dict[Reason | None, Concept] = {
    Reason.POSSIBLE_ULCER: Concept.ULCER,
    Reason.POSSIBLY_SEVERE: Concept.PIGMENTATION,
}


def worst(marks: np.ndarray, label: str | None) -> Concept:
    """The worst concept that a leg may show: its worst mark, unless its severity says that more is there."""
    marked = Concept.of_mark(marks.max()) if marks.any() else None
    if label not in SEVERITIES:
        return Concept.ULCER if marked is None else marked
    if marked is not None and SEVERITIES.index(marked.severity) >= SEVERITIES.index(label):
        return marked
    return max(concept for concept in Concept if concept.severity == label)


def fit_bands(pooled: np.ndarray, worst_marks: np.ndarray, folds: np.ndarray, seed: int) -> FittedClassifier:
    """The five-way finding, from the photos that have any mark."""
    known = worst_marks != UNMARKED
    return Classifier(Svm(c=0.05)).fit(pooled[known], concepts_of(worst_marks[known]), folds[known], seed)


def likeliest_band(bands: FittedClassifier, pooled: np.ndarray, label: str) -> Concept:
    """Of the concepts that agree with the label."""
    p = bands.probabilities(pooled[None], len(Concept))[0]
    agreeing = [concept for concept in Concept if concept.severity == label] or list(Concept)
    return max(agreeing, key=lambda concept: p[concept])


def concepts_of(marks: np.ndarray) -> np.ndarray:
    """`Concept.of_mark`, for an array."""
    return marks - Concept.NORMAL.mark


@dataclass(frozen=True)
class Account:
    counted: np.ndarray  # by (scale, patch), the concept that each patch counted as. The overlay shows these
    columns: dict[str, str | float]  # the band, and each concept's share of the same patches


def account(concepts: np.ndarray, band: Concept, ulcer: bool, review: Reason | None) -> Account:
    """Read the band, the shares and the overlay from one map of (scale, patch, concept) probabilities.

    They cannot contradict the grade or the reason. No finding is shown that is worse than those two rest on, and
    the ones that they rest on are always shown, if need be by their strongest patches.
    """
    evidence = concepts.copy()
    if not ulcer:  # signs too weak to be an ulcer still count as skin damage
        evidence[..., Concept.PIGMENTATION] += evidence[..., Concept.ULCER]
        evidence[..., Concept.ULCER] = 0
    if band >= Concept.PIGMENTATION:
        band = Concept.ULCER if ulcer else Concept.PIGMENTATION
    suspected = SUSPICIONS.get(review, Concept.NORMAL)
    decisive = sorted({band, suspected} - {Concept.NORMAL}, reverse=True)

    counted = evidence.argmax(2)
    counted[(counted > band) & (counted != suspected)] = Concept.NORMAL
    finest = counted[0]
    on_leg = np.flatnonzero(concepts[0].any(1))
    for concept in decisive:
        if concept not in finest:
            # Patches that show another decisive finding are taken only if there are no others.
            strength = evidence[0, :, concept] - np.isin(finest, decisive)
            finest[on_leg[np.argsort(-strength[on_leg])[:STRONGEST]]] = concept
    shares = np.bincount(finest[on_leg], minlength=len(Concept)) / max(len(on_leg), 1)
    return Account(counted, dict(zip(COLUMNS, [band.word, *shares.tolist()], strict=True)))
