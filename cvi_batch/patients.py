"""Who a patient is: an id within a site. Splits, legs, `forget` and every count go by `patient_key`."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"))  # they come with pasted text
_PERSON = "(patient|pat|pt|subject|subj|participant|person|individual|client|paciente|paziente|patienten|patiënt)"
_NUMBER = "(id|identifier|no|nr|num|number|nummer|code|ref|reference|key|uid|uuid|hash|pseudonym)"
# The headings that name the patient, as `plain_heading` spells them. The first that a table has is the one.
PATIENT_HEADINGS = (
    "patient",
    "patientid",
    "patientno",
    "patientnumber",
    f"(anon|anonymous|anonymised|anonymized|study|unique)?{_PERSON}{_NUMBER}|{_NUMBER}{_PERSON}|u?subjid|pid|ptid",
    f"(patient)?mrn|(medicalrecord|hospital|nhs|chart|unit)(no|nr|num|number)|medicalrecordid|nhsid|pseudonym|{_PERSON}s?",
    f"case{_NUMBER}|{_PERSON}(full)?name",
)
SITE_HEADINGS = ("site", "siteid")
SIDES = {"l": "left", "lt": "left", "r": "right", "rt": "right"}
Columns = Mapping[str, str]  # a manifest's row


class Patient(NamedTuple):
    """Two are equal exactly when they are one person. Make one with `patient_key`."""

    site: str
    id: str


def patient_key(patient: str, site: str = "") -> Patient | None:
    """None if there is no id. With no site, it is the one site of a folder of scores or a store."""
    return Patient(folded(site), folded(patient)) if folded(patient) else None


def patient_of(columns: Columns) -> Patient | None:
    """Whom a manifest's row names, under whichever headings."""
    headings = tuple(columns)
    return patient_key(columns.get(patient_heading(headings), ""), columns.get(site_heading(headings), ""))


def leg_of(columns: Columns) -> tuple[str, str, str] | None:
    """Which leg a manifest's row shows, if both its patient and its side are known."""
    patient, side = patient_of(columns), folded(columns.get("side", "")).strip(".")
    return (*patient, SIDES.get(side, side)) if patient and side else None


def folded(text: str) -> str:
    """One spelling, whatever the Unicode form, the case and the spaces."""
    if not text.isascii():
        text = normalize("NFKC", normalize("NFKC", text).casefold()).translate(INVISIBLE)
    return " ".join(text.lower().split())


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", folded(heading))


@lru_cache(64)
def patient_heading(headings: tuple[str, ...]) -> str:
    """Empty if none names the patient."""
    return _first_of(headings, PATIENT_HEADINGS)


@lru_cache(64)
def site_heading(headings: tuple[str, ...]) -> str:
    return _first_of(headings, SITE_HEADINGS)


def _first_of(headings: tuple[str, ...], patterns: tuple[str, ...]) -> str:
    matches = (heading for pattern in patterns for heading in headings if re.fullmatch(pattern, plain_heading(heading)))
    return next(matches, "")
