"""A taught model's grade: its base's, moved by its lessons, within limits that no labels can pass.

Whether there is a leg, and whether there is ulcer evidence, are settled before any lesson is heard.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cvi_batch.clinical import SEVERITIES
from cvi_batch.learning.lesson import Cases, Lesson
from cvi_batch.learning.softmax import softmax
from cvi_batch.methods.abilities import embed
from cvi_batch.methods.base import Grounds, Method, Prediction, plain_prediction
from cvi_batch.methods.description import Description
from cvi_batch.methods.thresholds import Thresholds

MOST_DOUBT = 4  # all lessons together divide the odds of severe by no more than this
JUST_OVER = 1e-3


def grounds_of(prediction: Prediction, method: Method, description: Description, classes: tuple[str, ...]) -> Grounds:
    """A method that gives none of its own is taught from the photo's vector."""
    if prediction.grounds:
        return prediction.grounds
    conclude = partial(plain_prediction, method, classes=classes)
    return Grounds(prediction.probabilities, embed(method, description), ulcer=False, conclude=conclude)


def cases_of(grounds: Sequence[Grounds]) -> Cases:
    return Cases.of([one.evidence for one in grounds], [one.probabilities for one in grounds])


def taught(grounds: Grounds, lessons: Sequence[Lesson], classes: tuple[str, ...], thresholds: Thresholds) -> Prediction:
    if not lessons:
        return grounds.conclude(grounds.probabilities)
    p = softmax(cases_of([grounds]).logits_after(lessons))[0]
    return grounds.conclude(_within_limits(p, grounds, classes, thresholds) if "severe" in classes else p)


def _within_limits(p: np.ndarray, base: Grounds, classes: tuple[str, ...], thresholds: Thresholds) -> np.ndarray:
    severe = classes.index("severe")
    least = _least_severe(base, severe, thresholds)
    if p[severe] < least:
        p = p * (1 - least) / (1 - p[severe])
        p[severe] = least
    is_milder = classes == SEVERITIES and p.argmax() < base.probabilities.argmax()
    return base.probabilities if base.ulcer and is_milder else p


def _least_severe(base: Grounds, severe: int, thresholds: Thresholds) -> float:
    """The lowest that lessons may take the probability of severe."""
    before = base.probabilities[severe]
    if base.ulcer:
        return before
    least = before / (before + MOST_DOUBT * (1 - before))
    if base.probabilities.argmax() == severe:  # if it is no longer called so, it still goes to review
        return max(least, min(before, thresholds.possibly_severe + JUST_OVER))
    return least
