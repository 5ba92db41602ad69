"""The clinical rules that send a grade to review or reject a photo, as settings that are saved with the model."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from cvi_batch.clinical import Reason

Share = Annotated[float, Field(ge=0, le=1)]


class Thresholds(BaseModel):
    """When a grade goes to review. Every model file holds its own."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    possibly_severe: Share = 0.25
    """A milder grade goes to review when `p_severe` is over this."""
    close_call: Share = 0.15
    """A grade goes to review when the next likeliest is within this of it."""


class UlcerThresholds(Thresholds):
    """Those of a method that looks for ulcers patch by patch."""

    ulcer: Share = 0.75
    """There is ulcer evidence when the strongest patches have over this probability of ulcer."""
    ulcer_patches: int = Field(2, ge=1)
    """How many patches that takes: by their mean in `deep-semantic`, and for each scale in `semantic`."""


class LegThresholds(UlcerThresholds):
    """Those of a method that also finds the leg. Likeness is a cosine with the nearest training legs."""

    severe_under_mild: Share = 0.1
    """A mild grade goes to review as `possibly_severe` already when `p_severe` is over this."""
    settled: Share = 0.75
    """A photo gets a second look when no grade is this likely, or when a milder grade nears `severe_under_mild`."""
    ulcer_margin: Share = 0.06
    """It also gets one when its strongest patches are within this of the `ulcer` threshold."""
    likeness: Share = 0.66
    """With less likeness than this, the photo is `no_leg`."""
    likeness_of_close_up: Share = 0.57
    """The same, for a close-up. A wound is unlike the training legs, but the skin around it leaves no doubt."""
    close_up: Share = 0.9
    """A photo counts as a close-up when its surest patches are leg skin with over this probability."""
    filling: Share = 0.6
    """It also counts as one when the leg fills over this share of it."""
    familiar: Share = 0.68
    """With less likeness than this, a grade is `unfamiliar`."""
    doubtful_skin: Share = 0.5
    """A grade is also `unfamiliar` when over this share of the skin in view may be a hand, arm or face."""
    bare: Share = 0.2
    """And when less than this share of the patches on and beside the leg counts as leg skin."""
    smallest_leg: Share = 0.02
    """A leg that fills less of the photo than this is not found."""
    smallest_covered_leg: Share = 0.08
    """With no bare leg, the photo is `covered_leg` if legwear and shoes fill this much of it, and else `no_leg`."""
    other_skin: Share = 0.7
    """When over this share of the skin in view is a hand, arm or face, the photo is `no_leg`."""
    covered: Share = 0.75
    """When over this share of the legs is under clothing, the photo is `covered_leg`."""
    bandaged: Share = 0.04
    """When over this share of the leg is under a dressing, the grade is `bandaged`."""
    inked: Share = 0.05
    """When over this share of the leg is ink, the grade goes to review as `tattoo`."""
    discounted_ulcer: Share = 0.15
    """A milder grade is `possibly_severe` when a spot that was taken for ink or a dressing is this like an ulcer."""
    darker_skin: float = 0
    """Skin whose individual typology angle is below this, in degrees, counts as darker."""
    severe_on_darker_skin: Share = 0.1
    """On darker skin, a grade with no ulcer evidence goes to review when `p_severe` is over this."""


def doubt(p: np.ndarray, classes: tuple[str, ...], thresholds: Thresholds, ulcer: bool = False) -> Reason | None:
    """Why a grade with these probabilities needs review, if it does. `ulcer` says that there is evidence of one."""
    if "severe" in classes and classes[p.argmax()] != "severe":
        if ulcer:
            return Reason.POSSIBLE_ULCER
        if p[classes.index("severe")] > thresholds.possibly_severe:
            return Reason.POSSIBLY_SEVERE
    second, first = np.sort(p)[-2:]
    return Reason.CLOSE_CALL if first - second < thresholds.close_call else None
