"""A new camera, a broken upload form or a new model shows as a night that is unlike the weeks before."""

from collections import Counter
from collections.abc import Sequence

from cvi_batch.review.journal import Night

EARLIER_RUNS = 28  # of those that had new photos
LEAST_EARLIER_PHOTOS = 30
LEAST_SHIFT = 0.15  # on a large night, a shift too small to matter would pass the test below
CHANCE = 0.001  # for each share, of a warning on a night that is like the others
SHARES = {
    "rejected": ("retake",),
    "sent to review": ("review",),
    "severe, or a suspected ulcer": ("ulcer", "severe"),
    "a suspected ulcer": ("ulcer",),
    "moderate": ("moderate",),
    "mild": ("mild",),
}


def drift(night: Night, earlier: Sequence[Night]) -> list[str]:
    """A warning for each share of its new photos that has moved far, against the same site's."""
    comparable = [one for one in earlier if one.site == night.site and any(one.new.values())][-EARLIER_RUNS:]
    before, tonight = sum((Counter(one.new) for one in comparable), Counter[str]()), Counter(night.new)
    if before.total() < LEAST_EARLIER_PHOTOS or not tonight.total():
        return []
    warnings = []
    for words, urgencies in SHARES.items():
        count, count_before = (sum(counts[name] for name in urgencies) for counts in (tonight, before))
        share, usual = count / tonight.total(), count_before / before.total()
        table = [[count, tonight.total() - count], [count_before, before.total() - count_before]]
        if abs(share - usual) >= LEAST_SHIFT and _chance_of(table) < CHANCE:
            shift = f"{share:.0%} of the {tonight.total()} new photos are {words}, against {usual:.0%} before."
            warnings.append(f"{shift} Has the camera, the upload form or the model changed?")
    return warnings


def _chance_of(table: list[list[int]]) -> float:
    from scipy.stats import fisher_exact  # which is slow to import, and seldom needed

    return fisher_exact(table).pvalue
