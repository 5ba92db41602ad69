"""Numbers and lists, as they stand in a sentence."""

from collections.abc import Iterable


def share_in_figures(share: float) -> str:
    """A small ulcer is not 0% of a leg, and a likely grade is not certain."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def share_in_words(share: float) -> str:
    return share_in_figures(share).replace("<", "under ").replace(">", "over ")


def listed(things: Iterable[str], last_word: str = "and") -> str:
    """Such as "a, b and c"."""
    *others, last = things
    return f"{', '.join(others)} {last_word} {last}" if others else last
