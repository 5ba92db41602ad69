"""The clinic's words and rules: what a photo can show, how it is graded, and when a person should look."""

from enum import IntEnum, StrEnum
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

CONCEPTS = ("normal", "reticular", "varicose", "pigmentation", "ulcer")
NORMAL, RETICULAR, VARICOSE, PIGMENTATION, ULCER = range(5)
SEVERITIES = ("mild", "moderate", "severe")
SEVERITY_OF = ("mild", "mild", "moderate", "severe", "severe")  # for each concept


class Surface(IntEnum):
    """What a place in a photo shows. Only leg skin is evidence, and a wound is leg skin."""

    BACKGROUND = 0
    LEG_SKIN = 1
    DRESSING = 2  # a bandage or pad, on a leg
    INK = 3  # a tattoo, on a leg
    OTHER_SKIN = 4  # hands, arms and heads
    CLOTHING = 5  # above the knee, and bags
    LEGWEAR = 6  # trousers, long skirts, tights and socks
    FOOTWEAR = 7


LEG = [Surface.LEG_SKIN, Surface.DRESSING, Surface.INK]


class Reason(NamedTuple):
    """Why a photo is not simply `scored`: a stable code, and the same in words."""

    code: str
    message: str


POSSIBLE_ULCER = Reason("possible_ulcer", "There may be an ulcer, although the grade is not severe.")
POSSIBLY_SEVERE = Reason("possibly_severe", "There may be skin damage, which would make the grade severe.")
CLOSE_CALL = Reason("close_call", "Two grades are nearly as likely as each other.")
UNFAMILIAR = Reason("unfamiliar", "The photo is unlike those that the model learned from.")
BANDAGED = Reason("bandaged", "A bandage, dressing or stocking may be hiding part of the leg.")
TATTOO = Reason("tattoo", "Tattoo ink may be hiding a wound or a change in the skin.")
DARKER_SKIN = Reason(
    "darker_skin", "On darker skin, or in dim light, the model cannot tell pigmentation from skin tone."
)
NO_LEG = Reason("no_leg", "No leg was found. Photograph the bare leg from knee to foot.")
COVERED_LEG = Reason("covered_leg", "The leg is covered. Uncover it from knee to foot, and take the photo again.")


class Urgency(StrEnum):
    """How soon a photo should be read, soonest first."""

    ULCER = "ulcer"
    SEVERE = "severe"
    REVIEW = "review"
    RETAKE = "retake"
    MODERATE = "moderate"
    MILD = "mild"


def urgency(status: str, reason: str | None, label: str | None, band: str | None) -> Urgency | None:
    """The urgency of a row of scores. A `scored` row whose label is no severity has none.

    Ulcer evidence is the band of a severe leg, and the reason of any other, so it comes first whatever the grade.
    """
    if band == "ulcer" or reason == POSSIBLE_ULCER.code:
        return Urgency.ULCER
    if label == "severe":
        return Urgency.SEVERE
    if status == "rejected":
        return Urgency.RETAKE
    if status != "scored":
        return Urgency.REVIEW
    return Urgency(label) if label in SEVERITIES else None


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
    settled: Share = 0.88
    """A photo gets a second look when no grade is as likely as this."""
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
    darker_skin: float = 0
    """Skin whose individual typology angle is below this, in degrees, counts as darker."""
    severe_on_darker_skin: Share = 0.1
    """On darker skin, a grade with no ulcer evidence goes to review when `p_severe` is over this."""
