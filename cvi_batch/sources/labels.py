"""Class labels as people write them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cvi_batch.clinical import SEVERITIES, UNMARKED, Concept, Urgency, are_severities
from cvi_batch.sources.label_names import LabelNames

CEAP = re.compile(r"c ?([0-6])[abcrs]{0,2}")
SEVERITY_OF_CEAP = ("mild", "mild", "moderate", "moderate", "severe", "severe", "severe")


@dataclass(frozen=True)
class LabelColumns:
    """Where a manifest keeps its labels, if not in `label`."""

    flags: tuple[str, ...] = ()
    hierarchy: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.flags + self.hierarchy


def severity(label: str) -> str | None:
    """The severity that a word or a CEAP class names."""
    label = label.strip().lower()
    if found := CEAP.fullmatch(label):
        return SEVERITY_OF_CEAP[int(found[1])]
    return label if label in SEVERITIES else None


def severity_among_others(label: str) -> str | None:
    """Beside severities, `ulcer` is one too: the worklist offers it as a grade."""
    return "severe" if label.strip().lower() == Urgency.ULCER else severity(label)


def canonical(labels: Iterable[str]) -> dict[str, str]:
    """Each spelling's class. Labels that differ only in case or outer spaces are one class."""
    spellings = sorted(set(labels), reverse=True)  # lower case comes first, and so names its class
    if any(map(severity, spellings)) and all(severity_among_others(label) for label in spellings if label.strip()):
        return {label: severity_among_others(label) or "" for label in spellings}
    first_spelling: dict[str, str] = {}
    return {label: first_spelling.setdefault(label.strip().lower(), label.strip()) for label in spellings}


def in_terms_of(classes: Sequence[str], labels: Iterable[str]) -> dict[str, str]:
    """Each label as one of a finished model's classes. One that it has no class for stays as it is.

    Where the classes are severities, a finding such as `varicose` or `ulcer` means its severity.
    """
    by_spelling = {name.lower(): name for name in classes}
    findings = LabelNames() if are_severities(classes) else None

    def meaning(label: str) -> str:
        if findings and not label.isdecimal():  # a number could count from 0 or from 1, and grades or findings
            mark = findings.mark(label, problems=[])
            return severity(label) or (label if mark == UNMARKED else Concept.of_mark(mark).severity)
        return by_spelling.get(label.lower(), label)

    return {label: meaning(label) for label in set(labels)}
