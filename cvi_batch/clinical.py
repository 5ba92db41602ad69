"""The clinic's words: what a photo can show, what became of it, and how soon to read it."""

from collections.abc import Iterable
from enum import IntEnum, StrEnum
from typing import Self

SEVERITIES = ("mild", "moderate", "severe")
UNMARKED = 0  # the mark of a pixel or patch that nobody has labelled


def are_severities(labels: Iterable[str]) -> bool:
    return set(labels) <= set(SEVERITIES)


class Concept(IntEnum):
    """What a patch of leg skin shows, mildest first. The value is its column in a table of probabilities."""

    NORMAL = 0
    RETICULAR = 1
    VARICOSE = 2
    PIGMENTATION = 3
    ULCER = 4

    @classmethod
    def of_mark(cls, mark: int) -> Self:
        return cls(int(mark) - 1)

    @property
    def mark(self) -> int:
        """Its number in patch labels, where 0 is `UNMARKED`."""
        return self + 1

    @property
    def word(self) -> str:
        return self.name.lower()

    @property
    def severity(self) -> str:
        """Of a leg on which this is the worst finding."""
        if self >= Concept.PIGMENTATION:
            return "severe"
        return "moderate" if self is Concept.VARICOSE else "mild"


CONCEPTS = tuple(concept.word for concept in Concept)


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


class Status(StrEnum):
    """What became of a photo."""

    SCORED = "scored"
    REVIEW = "review"  # graded, but a person should look
    DESCRIBED = "described"  # its features are in a store
    REJECTED = "rejected"  # this file cannot be used
    FAILED = "failed"  # no fault of the file's, so the next run tries again


GRADED = (Status.SCORED, Status.REVIEW)


class Reason(StrEnum):
    """Why a photo is not simply `scored` or `described`. The values are stable codes."""

    # For review.
    POSSIBLE_ULCER = "possible_ulcer"
    POSSIBLY_SEVERE = "possibly_severe"
    CLOSE_CALL = "close_call"
    UNFAMILIAR = "unfamiliar"
    BANDAGED = "bandaged"
    TATTOO = "tattoo"
    DARKER_SKIN = "darker_skin"
    LIMITED_MODEL = "limited_model"

    # Rejected for what the photo shows.
    NO_LEG = "no_leg"
    COVERED_LEG = "covered_leg"
    TOO_DARK = "too_dark"
    TOO_SMALL = "too_small"
    TOO_BLURRED = "too_blurred"
    BUSY_BACKGROUND = "busy_background"
    SEVERAL_SHAPES = "several_shapes"
    FEATURELESS = "featureless"

    # Rejected for the file, or for what came with it.
    EMPTY = "empty"
    NOT_AN_IMAGE = "not_an_image"
    DAMAGED = "damaged"
    TOO_LARGE = "too_large"
    TOO_SLOW = "too_slow"
    NESTED_ARCHIVE = "nested_archive"
    ENCRYPTED = "encrypted"
    LINK = "link"
    UNSUPPORTED = "unsupported"
    BAD_MASK = "bad_mask"
    BAD_LABELS = "bad_labels"
    FORGOTTEN = "forgotten"

    # Failed.
    UNREADABLE = "unreadable"
    BAD_ARCHIVE = "bad_archive"
    CRASHED = "crashed"
    ERROR = "error"
    NEEDS_EXTRA = "needs_extra"

    @property
    def status(self) -> Status:
        if self in _FOR_REVIEW:
            return Status.REVIEW
        return Status.FAILED if self in _FAILURES else Status.REJECTED

    @property
    def message(self) -> str:
        """The usual words. A reason whose words depend on the case has none."""
        return _FOR_REVIEW.get(self) or _USUAL_WORDS.get(self, "")


# Many people's files can be equally empty, or hold the same error page.
NOT_PICTURES = (Reason.EMPTY, Reason.NOT_AN_IMAGE)
FOR_WHAT_IT_SHOWS = (  # a photo that is rejected for one of these can still be looked at
    Reason.NO_LEG,
    Reason.COVERED_LEG,
    Reason.TOO_DARK,
    Reason.TOO_SMALL,
    Reason.TOO_BLURRED,
    Reason.BUSY_BACKGROUND,
    Reason.SEVERAL_SHAPES,
    Reason.FEATURELESS,
    Reason.BAD_MASK,
)
_FOR_REVIEW = {
    Reason.POSSIBLE_ULCER: "There may be an ulcer, although the grade is not severe.",
    Reason.POSSIBLY_SEVERE: "There may be skin damage, which would make the grade severe.",
    Reason.CLOSE_CALL: "Two grades are nearly as likely as each other.",
    Reason.UNFAMILIAR: "The photo is unlike those that the model learned from.",
    Reason.BANDAGED: "A bandage, dressing or stocking may be hiding part of the leg.",
    Reason.TATTOO: "Tattoo ink may be hiding a wound or a change in the skin.",
    Reason.DARKER_SKIN: "On darker skin, or in dim light, the model cannot tell pigmentation from skin tone.",
    Reason.LIMITED_MODEL: "This model never learned one of the severities, or cannot look for an ulcer.",
}
_FAILURES = (Reason.UNREADABLE, Reason.BAD_ARCHIVE, Reason.CRASHED, Reason.ERROR, Reason.NEEDS_EXTRA)
_USUAL_WORDS = {
    Reason.NO_LEG: "No leg was found. Photograph the bare leg from knee to foot.",
    Reason.COVERED_LEG: "The leg is covered. Uncover it from knee to foot, and take the photo again.",
    Reason.TOO_DARK: "The photo is too dark. Take it again in good light.",
    Reason.TOO_SMALL: "The leg is too small in the photo. Move closer, or send the original.",
    Reason.TOO_BLURRED: "The photo is too blurred. Hold the camera still, and tap the leg to focus.",
    Reason.BUSY_BACKGROUND: "The leg cannot be told from its background. Use a plain one.",
    Reason.SEVERAL_SHAPES: "More than one leg or object is in view. Photograph one leg alone.",
    Reason.FEATURELESS: "No interest point was found in the image.",
    Reason.EMPTY: "The file is empty. Send it again.",
    Reason.NOT_AN_IMAGE: "The file is not a photo in a known format.",
    Reason.NESTED_ARCHIVE: "An archive inside an archive is not opened. Send it by itself.",
    Reason.ENCRYPTED: "The file needs a password. Send it without one.",
    Reason.LINK: "The archive holds only a link to this file, not its content.",
    Reason.CRASHED: "Reading this file stopped the worker process.",
}


class Urgency(StrEnum):
    """How soon a photo should be read, soonest first."""

    ULCER = "ulcer"
    SEVERE = "severe"
    REVIEW = "review"
    RETAKE = "retake"
    MODERATE = "moderate"
    MILD = "mild"


def urgency(status: Status, reason: Reason | None, label: str | None, band: str | None) -> Urgency | None:
    """The urgency of a row of scores. A `scored` row whose label is no severity has none.

    Ulcer evidence is the band of a severe leg, and the reason of any other, so it comes first whatever the grade.
    """
    if band == Concept.ULCER.word or reason == Reason.POSSIBLE_ULCER:
        return Urgency.ULCER
    if label == "severe":
        return Urgency.SEVERE
    if status == Status.REJECTED:
        return Urgency.RETAKE
    if status != Status.SCORED:
        return Urgency.REVIEW
    return Urgency(label) if label in SEVERITIES else None
