"""The second level of `deep-semantic`: concept maps -> evidence -> severity.

Evidence is pooled by the strongest few patches and by sums, never by means. So a small ulcer is not averaged
away, and a healthy leg beside a diseased one takes nothing from it.
"""

import numpy as np

from cvi_batch.clinical import Concept
from cvi_batch.methods.deep_semantic.ordinal import Cascade, fit_cascade, linear_svm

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
    signs = _signs(p, brightness, redness, height)
    strongest_first = np.sort(signs, axis=0)[::-1]
    tops = np.array([strongest_first[:k].sum(0) / k for k in TOPS])
    odds = np.log((tops + 0.01) / (1.01 - tops))
    extent = np.sqrt(signs.sum(0))
    return np.concatenate([tops, odds, extent], axis=None)


def _signs(p: np.ndarray, brightness: np.ndarray, redness: np.ndarray, height: np.ndarray) -> np.ndarray:
    """(patch, sign), in the order of SIGNS."""
    reticular, varicose, pigmentation, ulcer = p[:, Concept.RETICULAR : Concept.ULCER + 1].T
    skin_damage = ulcer + pigmentation
    varicose_or_worse = skin_damage + varicose
    reticular_or_worse = varicose_or_worse + reticular
    return np.column_stack(
        [
            *(reticular, varicose, pigmentation, ulcer),
            *(reticular_or_worse, varicose_or_worse, skin_damage),
            skin_damage * _soft_step(-6 * brightness - 0.5),
            skin_damage * _soft_step(15 * redness),
            skin_damage * _soft_step(5 * (height - 0.5)),
        ]
    )


def _soft_step(values: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(values)) / 2


def fit_severity(x: np.ndarray, y: np.ndarray, folds: np.ndarray, keep: float, c: float, svm: bool) -> Cascade:
    """`y` counts from mild. `x` may hold the evidence of several scales, side by side."""
    from sklearn.linear_model import LogisticRegression

    from cvi_batch.learning.selection import HighOrderSelector

    evidence = []
    for stage, signs in enumerate(STAGES):
        columns = np.flatnonzero(np.tile(np.isin(SIGNS, signs), x.shape[1] // len(SIGNS)))
        if stage == 0:  # veins are thin, and a coarser scale adds only the look of an older leg
            columns = columns[columns < len(NAMES)]
        rows = y <= stage + 1
        if keep < 1 and len(set(y[rows] > stage)) > 1:
            selector = HighOrderSelector(round(keep * len(columns)))
            columns = columns[selector.fit(x[np.ix_(np.flatnonzero(rows), columns)], y[rows] > stage).get_support()]
        evidence.append(columns)
    machine = linear_svm(c) if svm else LogisticRegression(alpha=0.1 / c)
    return fit_cascade(x, y, folds, evidence, machine)
