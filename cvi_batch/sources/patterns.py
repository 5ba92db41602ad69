"""Whose a photo is, from its path: `{patient}/{taken}/{side}.*`.

A name such as P_7_left.jpg can fit a pattern in several ways. All are tried, and a patient is never a guess.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from cvi_batch.dates import read_date
from cvi_batch.errors import InputError
from cvi_batch.patients import SIDES, patient_of, words_of
from cvi_batch.sources.enclosed import composed

FIELDS = ("patient", "side", "taken", "site")
GAP = re.compile(r"\{(?P<field>\w+)(?::(?P<rule>(?:[^{}]|\{[\d,]+\})+))?\}|\*\*/|\*")
ANY_FOLDERS = "**/"
MOST_FITS = 1000  # of one path
type Fields = dict[str, str]


class Step(NamedTuple):
    """A gap in the pattern, and the plain text after it."""

    field: str  # empty for a wildcard
    rule: re.Pattern[str]
    then: re.Pattern[str]

    def fits(self, path: str, start: int) -> Iterator[tuple[str, int]]:
        """Each text that could fill the gap, and where the next gap would start."""
        for found in self.then.finditer(path, start):
            if self.rule.fullmatch(path, start, found.start()):
                yield path[start : found.start()], found.end(1)


class Pattern:
    def __init__(self, text: str) -> None:
        self.text = text
        self.steps = _steps(composed(text.strip()).removeprefix("./"))
        _check_fields(text, [step.field for step in self.steps if step.field])

    def fields_of(self, path: str) -> Fields | None:
        """None unless it fits, and the fits that make most sense all name one patient."""
        fits = self._every_fit(composed(path))
        if len(fits) == 1:
            return fits[0]
        most_sense = max(map(_sense, fits), default=0)
        best = [fit for fit in fits if _sense(fit) == most_sense]
        return best[0] if len(set(map(patient_of, best))) == 1 else None

    def _every_fit(self, path: str) -> list[Fields]:
        fits: list[tuple[Fields, int]] = [({}, 0)]  # each with how much of the path it has used
        for step in self.steps:
            fits = [
                (fields | {step.field: text} if step.field else fields, end)
                for fields, start in fits
                for text, end in step.fits(path, start)
                if fields.get(step.field, text) == text  # a field may come twice
            ]
            if len(fits) > MOST_FITS:
                return []
        return [fields for fields, end in fits if end == len(path)]


def _sense(fit: Fields) -> int:
    """A date that is one, and a side that starts as one, tell P_7 and left from P and 7_left."""
    side = words_of(fit.get("side", ""))
    has_date = read_date(fit.get("taken", "")).is_a_date
    return has_date + any(word in SIDES for word in side) + any(word in SIDES for word in side[:1])


def _steps(pattern: str) -> list[Step]:
    gaps = list(GAP.finditer(pattern))
    starts, ends = [0, *(gap.end() for gap in gaps)], [*(gap.start() for gap in gaps), len(pattern)]
    texts = [pattern[start:end].replace("\\", "/") for start, end in zip(starts, ends, strict=True)]
    if any("{" in text or "}" in text for text in texts):
        raise InputError(f"The pattern '{pattern}' has a stray brace. Write a field as {{patient}}.")
    # A look ahead finds every place, even those that overlap.
    after = [re.compile(f"(?=({re.escape(text)}))", re.IGNORECASE) for text in texts]
    steps = [Step("", re.compile(""), after[0])]
    for gap, then in zip(gaps, after[1:], strict=True):
        steps.append(Step((gap["field"] or "").lower(), _rule(gap), then))
    return steps


def _rule(gap: re.Match[str]) -> re.Pattern[str]:
    if gap["field"]:
        try:
            return re.compile(gap["rule"] or "[^/]+")
        except re.error as error:
            raise InputError(f"In the pattern, {gap[0]} has no valid regular expression: {error}.") from None
    if gap[0] == ANY_FOLDERS:
        return re.compile("(?s:.*/)?")
    is_suffix = gap.string.endswith(".*") and gap.end() == len(gap.string)
    return re.compile("[^./]*" if is_suffix else "[^/]*")


def _check_fields(pattern: str, fields: list[str]) -> None:
    """Any other field becomes a column, so a slip in one of ours would pass unseen."""
    for field in set(fields) - set(FIELDS):
        for meant in get_close_matches(field, set(FIELDS) - set(fields), n=1, cutoff=0.8):
            raise InputError(f"The pattern '{pattern}' has {{{field}}}. Did you mean {{{meant}}}?")
    if not fields:
        raise InputError(f"The pattern '{pattern}' has no field. Try '{{patient}}/{{taken}}/{{side}}.*'.")
