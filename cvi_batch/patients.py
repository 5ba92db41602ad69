"""Who a patient is, an id within a site, and which of their legs a row shows. All go by `patient_key`."""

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
SIDE_HEADINGS = ("side", "(leg|body|limb)side|laterality|whichleg|leftorright|leftright|seite", "leg")
TAKEN_HEADINGS = (
    "taken",
    "(date)?(taken|captured|photographed)(on|at|date)?|(photo|image|picture|capture|visit)(date|day)|dateof(photo|visit)",
    "date|datum|fecha",
)
SIDE_WORDS = {
    "left": "left l lt lft lh links linkes gauche izquierda izq sinistra sx esquerda",
    "right": "right r rt rgt rh rechts rechtes droite derecha der destra dx direita",
}
SIDES = {word: side for side, words in SIDE_WORDS.items() for word in words.split()}
UNKNOWN = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown", "-", "?")  # of a side or a date
type Columns = Mapping[str, str]  # a manifest's row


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


def side_of(columns: Columns) -> str:
    """`left` or `right` for any usual way to write them, such as `Lt.` and `left leg (2)`. Other words stay apart."""
    heading = _first_of(tuple(columns), SIDE_HEADINGS)
    side = _side_named(columns.get(heading, ""))
    return side if side in SIDES or plain_heading(heading) != "leg" else ""  # that column may say anything


@lru_cache(1024)
def _side_named(text: str) -> str:
    words = [word for word in words_of(text) if word in SIDES]
    sides = {SIDES[word] for word in words if len(word) > 1} or {SIDES[word] for word in words}
    if len(sides) == 1:
        return sides.pop()
    return "" if folded(text) in UNKNOWN else folded(text)


def taken_in(columns: Columns) -> str:
    """The day on which a row's photo was taken, as it is written there."""
    return columns.get(taken_heading(tuple(columns)), "")


def words_of(text: str) -> list[str]:
    """Its runs of letters and of digits. A capital starts a word, as in LeftLeg."""
    return re.findall(r"\d+|[^\W\d_]+", folded(re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", text)))


def folded(text: str) -> str:
    """One spelling, whatever the Unicode form, the case and the spaces."""
    if not text.isascii():
        text = normalize("NFKC", normalize("NFKC", text).casefold()).translate(INVISIBLE)
    return " ".join(text.lower().split())


@lru_cache(1024)
def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", folded(heading))


def patient_heading(headings: tuple[str, ...]) -> str:
    """Empty if none names the patient."""
    return _first_of(headings, PATIENT_HEADINGS)


def site_heading(headings: tuple[str, ...]) -> str:
    return _first_of(headings, SITE_HEADINGS)


def taken_heading(headings: tuple[str, ...]) -> str:
    return _first_of(headings, TAKEN_HEADINGS)


@lru_cache(256)
def _first_of(headings: tuple[str, ...], patterns: tuple[str, ...]) -> str:
    matches = (heading for pattern in patterns for heading in headings if re.fullmatch(pattern, plain_heading(heading)))
    return next(matches, "")
