"""How a photo's grade and urgency moved from one model to another, and what that lost or gained."""

from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from cvi_batch.clinical import SEVERITIES, Status, Urgency

ALARMS = (Urgency.ULCER, Urgency.SEVERE)
SOONEST_FIRST = (*Urgency, None)  # a scored photo whose label is no severity has no urgency


class Change(StrEnum):
    """As `changes.csv` names and orders them. A photo whose label differs is named for that."""

    DOWNGRADED = "downgraded"
    NO_LONGER_GRADED = "no longer graded"
    LESS_URGENT = "less urgent"
    LEFT_REVIEW = "left review"
    UPGRADED = "upgraded"
    NEWLY_GRADED = "newly graded"
    RELABELLED = "relabelled"
    MORE_URGENT = "more urgent"
    SENT_TO_REVIEW = "sent to review"


class Verdict(NamedTuple):
    """What one model made of a photo. These are columns of its row."""

    label: str | None
    status: str
    urgency: str | None

    @property
    def rank(self) -> int:
        """0 is read first."""
        return SOONEST_FIRST.index(self.urgency)

    @property
    def words(self) -> str:
        if not self.label:
            return "not graded"
        if self.urgency == Urgency.ULCER:
            return f"{self.label} with a suspected ulcer"
        return f"{self.label} (for review)" if self.status == Status.REVIEW else self.label


class Move(NamedTuple):
    before: Verdict
    after: Verdict

    @property
    def steps(self) -> int:
        """Severities up, or below 0 down. It is 0 unless both labels are severities."""
        if self.before.label in SEVERITIES and self.after.label in SEVERITIES:
            return SEVERITIES.index(self.after.label) - SEVERITIES.index(self.before.label)
        return 0

    @property
    def change(self) -> Change | None:
        before, after = self
        if before.label != after.label:
            return self._change_of_label
        if before.urgency != after.urgency:
            return Change.LESS_URGENT if after.rank > before.rank else Change.MORE_URGENT
        if before.status != after.status:
            return Change.LEFT_REVIEW if before.status == Status.REVIEW else Change.SENT_TO_REVIEW
        return None

    @property
    def _change_of_label(self) -> Change:
        if not self.after.label:
            return Change.NO_LONGER_GRADED
        if not self.before.label:
            return Change.NEWLY_GRADED
        if not self.steps:
            return Change.RELABELLED
        return Change.DOWNGRADED if self.steps < 0 else Change.UPGRADED


class Tier(NamedTuple):
    """A kind of photo whose losses and gains are counted. A photo can be of several kinds."""

    name: str  # its key in comparison.json
    has: Callable[[Verdict], bool]
    photos: str  # "34 of 40 ...
    state: str  # ... are no longer ..."


ULCER = Tier("ulcer", lambda one: one.urgency == Urgency.ULCER, "suspected ulcers", "marked as an ulcer")
SEVERE = Tier("severe", lambda one: one.label == "severe", "severe photos", "severe")
REVIEW = Tier("review", lambda one: one.status == Status.REVIEW, "doubtful photos", "sent to review")
GRADED = Tier("graded", lambda one: bool(one.label), "graded photos", "graded")
ALARM = Tier("alarm", lambda one: one.urgency in ALARMS, "alarms", "an alarm")
TIERS = (ULCER, SEVERE, REVIEW, GRADED, ALARM)


class Turnover(NamedTuple):
    tier: Tier
    before: int
    after: int
    lost: Counter[str]  # by what they are now, in words
    gained: Counter[str]  # by what they were

    @property
    def figures(self) -> dict[str, int]:
        return {"before": self.before, "after": self.after, "lost": self.lost.total(), "gained": self.gained.total()}


def turnover(tier: Tier, moves: Counter[Move]) -> Turnover:
    lost, gained, stayed = Counter[str](), Counter[str](), 0
    for (before, after), photos in moves.items():
        if tier.has(before) and tier.has(after):
            stayed += photos
        elif tier.has(before):
            lost[after.words] += photos
        elif tier.has(after):
            gained[before.words] += photos
    return Turnover(tier, stayed + lost.total(), stayed + gained.total(), lost, gained)


class Heading(NamedTuple):
    """A list on the page."""

    words: str
    is_loss: bool
    takes: Callable[[Move], bool]


def _left(tier: Tier, move: Move) -> bool:
    return tier.has(move.before) and not tier.has(move.after)


def _joined(tier: Tier, move: Move) -> bool:
    return _left(tier, Move(move.after, move.before))


HEADINGS = (
    Heading("No longer marked as an ulcer", True, lambda move: _left(ULCER, move)),
    Heading("No longer severe", True, lambda move: _left(SEVERE, move)),
    Heading("Left review", True, lambda move: _left(REVIEW, move) and move.after.rank >= move.before.rank),
    Heading("Moderate, and now mild", True, lambda move: move.change == Change.DOWNGRADED),
    Heading("No longer graded", True, lambda move: _left(GRADED, move)),
    Heading("Newly marked as an ulcer", False, lambda move: _joined(ULCER, move)),
    Heading("Newly severe", False, lambda move: _joined(SEVERE, move)),
    Heading("Newly sent to review", False, lambda move: _joined(REVIEW, move)),
    Heading("Other changes", False, lambda move: True),
)


def heading_of(move: Move) -> Heading:
    """The first that takes it, so that a photo is listed once, by the worst that happened to it."""
    return next(heading for heading in HEADINGS if heading.takes(move))
