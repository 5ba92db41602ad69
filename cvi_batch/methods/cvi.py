"""What the CVI methods share: the five concepts, the three severities, and when a person should look."""

import numpy as np

from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.classifier import Classifier, probabilities
from cvi_batch.learning.svm import Svm

CONCEPTS = ("normal", "reticular", "varicose", "pigmentation", "ulcer")
SEVERITIES = ("mild", "moderate", "severe")
SEVERITY_OF = ("mild", "mild", "moderate", "severe", "severe")
NORMAL, RETICULAR, VARICOSE, PIGMENTATION, ULCER = range(5)
COLUMNS: dict[str, type] = {"band": str} | {f"share_{concept}": float for concept in CONCEPTS}

POSSIBLE_ULCER = "possible_ulcer", "There may be an ulcer, although the grade is not severe."
POSSIBLY_SEVERE = "possibly_severe", "There may be skin damage, which would make the grade severe."
CLOSE_CALL = "close_call", "Two grades are nearly as likely as each other."
UNFAMILIAR = "unfamiliar", "The photo is unlike those that the model learned from."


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


def findings(bands: Arrays, pooled: np.ndarray, label: str, patches: np.ndarray) -> dict[str, str | float]:
    """The likeliest band that agrees with the label, and the share of leg patches that show each concept."""
    agrees = np.array([severity == label or label not in SEVERITY_OF for severity in SEVERITY_OF])
    band = np.where(agrees, probabilities(bands, pooled[None], len(CONCEPTS))[0], -1).argmax()
    shares = np.bincount(patches.argmax(1), minlength=len(CONCEPTS)) / max(len(patches), 1)
    return dict(zip(COLUMNS, [CONCEPTS[band], *shares.tolist()], strict=True))


def doubt(p: np.ndarray, classes: tuple[str, ...], ulcer_seen: bool, margin: float) -> tuple[str, str] | None:
    """Why the grade needs review, if it does."""
    severe = dict(zip(classes, p, strict=True)).get("severe")
    if severe is not None and severe < p.max() and (ulcer_seen or severe > 0.25):
        return POSSIBLE_ULCER if ulcer_seen else POSSIBLY_SEVERE
    second, first = np.sort(p)[-2:]
    return CLOSE_CALL if first - second < margin else None
