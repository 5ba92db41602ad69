"""The second level of `deep-semantic`: concept maps -> evidence -> severity.

Evidence is pooled by the strongest few patches and by sums, never by means. So a small ulcer is not averaged
away, and a healthy leg beside a diseased one takes nothing from it.
"""

import numpy as np

from cvi_batch.clinical import RETICULAR, ULCER
from cvi_batch.learning.arrays import Arrays
from cvi_batch.methods.deep_semantic.ordinal import fit_cascade

TOPS = (3, 12, 40)
POOLS = (*(f"top{k}" for k in TOPS), *(f"top{k}_odds" for k in TOPS), "extent")
SIGNS = (
    *("reticular", "varicose", "pigmentation", "ulcer"),
    *("reticular_or_worse", "varicose_or_worse", "skin_damage"),
    *("dark_skin_damage", "red_skin_damage", "low_skin_damage"),
)
NAMES = [f"{sign}_{pool}" for pool in POOLS for sign in SIGNS]
# The signs that can raise a leg from mild to moderate, and from there to severe.
STAGES = (
    ("reticular", "varicose", "reticular_or_worse", "varicose_or_worse", "skin_damage"),
    ("pigmentation", "ulcer", "varicose_or_worse", "skin_damage", *SIGNS[-3:]),
)


def pool(p: np.ndarray, brightness: np.ndarray, redness: np.ndarray, height: np.ndarray) -> np.ndarray:
    """`p` is (patch, concept). The others say how each patch differs from the leg's skin, and how far down it is."""
    findings = p[:, RETICULAR : ULCER + 1]
    or_worse = np.cumsum(findings[:, ::-1], axis=1)[:, :0:-1]
    gates = (1 + np.tanh(np.column_stack([-6 * brightness - 0.5, 15 * redness, 5 * (height - 0.5)]))) / 2
    signs = np.hstack([findings, or_worse, or_worse[:, -1:] * gates])
    ranked = np.sort(signs, axis=0)[::-1]
    tops = np.array([ranked[:k].sum(0) / k for k in TOPS])
    return np.concatenate([tops, np.log((tops + 0.01) / (1.01 - tops)), np.sqrt(signs.sum(0))], axis=None)


def fit_severity(x: np.ndarray, y: np.ndarray, folds: np.ndarray, keep: float, c: float, svm: bool) -> Arrays:
    """`y` counts from mild. `x` may hold the evidence of several scales, side by side."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    from cvi_batch.learning.selection import HighOrderSelector

    evidence = []
    for stage, signs in enumerate(STAGES):
        columns = np.flatnonzero(np.resize(np.isin(SIGNS, signs), x.shape[1]))
        if stage == 0:  # veins are thin, and a coarser scale adds only the look of an older leg
            columns = columns[columns < len(NAMES)]
        rows = y <= stage + 1
        if keep < 1 and len(set(y[rows] > stage)) > 1:
            selector = HighOrderSelector(round(keep * len(columns)))
            columns = columns[selector.fit(x[np.ix_(rows, columns)], y[rows] > stage).get_support()]
        evidence.append(columns)
    machine = LinearSVC(C=c, dual=False, intercept_scaling=10) if svm else LogisticRegression(C=10 * c)
    return fit_cascade(x, y, folds, evidence, machine)
