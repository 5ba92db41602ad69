"""What the CVI methods share: one account of a graded leg, and the usual reasons for a person to look."""

from dataclasses import dataclass

import numpy as np

from cvi_batch.clinical import (
    CLOSE_CALL,
    CONCEPTS,
    NORMAL,
    PIGMENTATION,
    POSSIBLE_ULCER,
    POSSIBLY_SEVERE,
    RETICULAR,
    SEVERITIES,
    SEVERITY_OF,
    ULCER,
    VARICOSE,
    Reason,
    Thresholds,
)
from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.classifier import Classifier, probabilities
from cvi_batch.learning.svm import Svm

COLUMNS: dict[str, type] = {"band": str} | {f"share_{concept}": float for concept in CONCEPTS}
STRONGEST = 3  # patches that stand for a finding which is spread too thinly to win any


@dataclass(frozen=True)
class Account:
    counted: np.ndarray  # by (scale, patch), the concept that each patch counted as. The overlay shows these
    columns: dict[str, str | float]  # the band, and each concept's share of the same patches


def worst(marks: np.ndarray, label: str | None) -> int:
    """The worst concept that a leg may show: its worst mark, unless its severity says that more is there."""
    marked = int(marks.max()) - 1
    if marked >= 0 and (label not in SEVERITIES or SEVERITIES.index(SEVERITY_OF[marked]) >= SEVERITIES.index(label)):
        return marked
    return {"mild": RETICULAR, "moderate": VARICOSE}.get(label or "", ULCER)


def fit_bands(pooled: np.ndarray, worst: np.ndarray, folds: np.ndarray, seed: int) -> Arrays:
    """The five-way finding. A photo's band is the worst concept number marked on it, if any is."""
    known = worst > 0
    return Classifier(Svm(c=0.05)).fit(pooled[known], worst[known] - 1, folds[known], seed)[0]


def likeliest_band(bands: Arrays, pooled: np.ndarray, label: str) -> int:
    """Of the concepts that agree with the label."""
    agrees = np.array([severity == label or label not in SEVERITY_OF for severity in SEVERITY_OF])
    return int(np.where(agrees, probabilities(bands, pooled[None], len(CONCEPTS))[0], -1).argmax())


def doubt(p: np.ndarray, classes: tuple[str, ...], thresholds: Thresholds, ulcer: bool = False) -> Reason | None:
    """Why a grade with these probabilities needs review, if it does."""
    if "severe" in classes and classes[p.argmax()] != "severe":
        if ulcer:
            return POSSIBLE_ULCER
        if p[classes.index("severe")] > thresholds.possibly_severe:
            return POSSIBLY_SEVERE
    second, first = np.sort(p)[-2:]
    return CLOSE_CALL if first - second < thresholds.close_call else None


def account(concepts: np.ndarray, band: int, ulcer: bool, review: Reason | None) -> Account:
    """Read the band, the shares and the overlay from one map of (scale, patch, concept) probabilities.

    They cannot contradict the grade or the reason. No finding is shown that is worse than those two rest on, and
    the ones that they rest on are always shown, if need be by their strongest patches.
    """
    evidence = concepts.copy()
    if not ulcer:  # signs too weak to be an ulcer still count as skin damage
        evidence[..., PIGMENTATION] += evidence[..., ULCER]
        evidence[..., ULCER] = 0
    if band >= PIGMENTATION:
        band = ULCER if ulcer else PIGMENTATION
    suspected = ULCER if review is POSSIBLE_ULCER else PIGMENTATION if review is POSSIBLY_SEVERE else NORMAL
    decisive = sorted({band, suspected} - {NORMAL}, reverse=True)

    counted = evidence.argmax(2)
    counted[(counted > band) & (counted != suspected)] = NORMAL
    on_leg = concepts[0].any(1)
    for concept in decisive:
        if not (counted[0] == concept).any():
            # Patches that show another decisive finding are taken only if there are no others.
            strength = evidence[0, :, concept] - np.isin(counted[0], decisive)
            candidates = np.flatnonzero(on_leg)
            counted[0, candidates[np.argsort(-strength[candidates])[:STRONGEST]]] = concept
    shares = np.bincount(counted[0, on_leg], minlength=len(CONCEPTS)) / max(on_leg.sum(), 1)
    return Account(counted, dict(zip(COLUMNS, [CONCEPTS[band], *shares.tolist()], strict=True)))
