"""Class labels as people write them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from cvi_batch.clinical import SEVERITIES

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


def canonical(labels: Iterable[str]) -> dict[str, str]:
    """Each spelling's class. Labels that differ only in case or outer spaces are one class."""
    spellings = sorted(set(labels), reverse=True)  # lower case comes first, and so names its class
    if all(severity(label) for label in spellings if label.strip()):
        return {label: severity(label) or "" for label in spellings}
    first_spelling: dict[str, str] = {}
    return {label: first_spelling.setdefault(label.strip().lower(), label.strip()) for label in spellings}
