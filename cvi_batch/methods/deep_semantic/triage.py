"""When `deep-semantic` refuses a photo, and when it asks a person to look. Every number is in `LegThresholds`."""

import numpy as np

from cvi_batch.clinical import Reason
from cvi_batch.methods.deep_semantic.columns import Facts
from cvi_batch.methods.deep_semantic.finder import Found
from cvi_batch.methods.thresholds import LegThresholds, doubt

NEARLY = 0.7  # of the chance of severe that sends a photo to review. From there, another look may well pass it


def nothing_to_grade(found: Found, thresholds: LegThresholds) -> Reason | None:
    """Why the coarse pass leaves nothing to look at, if it does."""
    is_close_up = found.skin > thresholds.close_up or found.mask.mean() > thresholds.filling
    needed = thresholds.likeness_of_close_up if is_close_up else thresholds.likeness
    if found.likeness >= needed and found.mask.mean() >= thresholds.smallest_leg:
        return None
    return Reason.COVERED_LEG if found.legwear >= thresholds.smallest_covered_leg else Reason.NO_LEG


def needs_second_look(p: np.ndarray, ulcer: float, thresholds: LegThresholds) -> bool:
    """Whether the backbone's own noise might change the answer, or hide a severe leg. `p` is of the severities."""
    *milder, severe = p
    is_close_call = p.max() < thresholds.settled
    may_be_undergraded = NEARLY * thresholds.severe_under_mild < severe < max(milder)
    return is_close_call or may_be_undergraded or abs(ulcer - thresholds.ulcer) < thresholds.ulcer_margin


def refusal(facts: Facts, ulcer: bool, thresholds: LegThresholds) -> Reason | None:
    """Why a photo that shows some leg skin is still not graded. One with ulcer evidence always is."""
    if ulcer:
        return None
    if facts.covered > thresholds.covered:
        return Reason.COVERED_LEG
    return Reason.NO_LEG if facts.other_skin > thresholds.other_skin else None


def review(
    p: np.ndarray, classes: tuple[str, ...], facts: Facts, ulcer: bool, thresholds: LegThresholds
) -> Reason | None:
    """The weightiest reason for a person to look, if there is one."""
    usual_doubt = doubt(p, classes, thresholds, ulcer)
    if usual_doubt is Reason.POSSIBLE_ULCER:
        return usual_doubt
    if hidden := hiding(facts, thresholds):
        return hidden
    if usual_doubt or ulcer:  # a severe grade with ulcer evidence needs no other support
        return usual_doubt
    severe = p[classes.index("severe")] if "severe" in classes else 0
    if facts.skin_angle < thresholds.darker_skin and severe > thresholds.severe_on_darker_skin:
        return Reason.DARKER_SKIN
    if classes[p.argmax()] == "mild" and severe > thresholds.severe_under_mild:
        return Reason.POSSIBLY_SEVERE
    if classes[p.argmax()] != "severe" and facts.discounted_ulcer > thresholds.discounted_ulcer:
        return Reason.POSSIBLY_SEVERE
    is_strange = (
        facts.leg_likeness < thresholds.familiar
        or facts.other_skin > thresholds.doubtful_skin
        or facts.bare < thresholds.bare  # with no skin to count, there is no evidence, which is not health
    )
    return Reason.UNFAMILIAR if is_strange else None


def hiding(facts: Facts, thresholds: LegThresholds) -> Reason | None:
    """What may be hiding the skin. Ink and dressings can pass for each other, so the larger is named."""
    is_inked = facts.inked > thresholds.inked
    is_bandaged = facts.bandaged > thresholds.bandaged
    if is_inked and is_bandaged:
        return Reason.TATTOO if facts.inked > facts.bandaged else Reason.BANDAGED
    if is_inked:
        return Reason.TATTOO
    return Reason.BANDAGED if is_bandaged else None
