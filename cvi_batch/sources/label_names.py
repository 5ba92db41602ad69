"""What a label's name means. Only a whole name counts: "unhealthy skin" and "without ulcer" each contain another."""

import re
from collections.abc import Iterable, Mapping
from itertools import product
from typing import NamedTuple
from unicodedata import normalize

from cvi_batch.clinical import CONCEPTS, UNMARKED, Concept
from cvi_batch.errors import InputError

IGNORE = "ignore"
MARKS = {concept.word: concept.mark for concept in Concept} | {IGNORE: UNMARKED}


class Phrases(NamedTuple):
    """A name is one of `terms`, with any one of `before` in front and any one of `after` behind. Commas part them."""

    before: str
    terms: str
    after: str


USUAL_NAMES = {
    Concept.NORMAL: Phrases("c0", "normal, healthy", "skin, leg, tissue, area, region"),
    Concept.RETICULAR: Phrases(
        "c1",
        "reticular, spider, thread vein, telangiectasia, telangiectasis, telangiectases, telangiectatic, "
        "reticular/spider, spider/reticular, reticular/telangiectasia, telangiectasia/reticular, "
        "reticular veins/telangiectasia, reticular or spider, telangiectasia or reticular",
        "vein, vessel, area, region",
    ),
    Concept.VARICOSE: Phrases(
        "c2", "varicose, varicosity, varicosities, varicosis, varix, varices", "vein, area, region"
    ),
    Concept.PIGMENTATION: Phrases(
        "c3, c4, c4a, skin, leg, ankle, venous, stasis, haemosiderin, hemosiderin",
        "pigment, pigmented, pigmentation, hyperpigmented, hyperpigmentation, edema, oedema, "
        "pigmentation/edema, pigmentation/oedema, edema/pigmentation, oedema/pigmentation, "
        "pigmentation or edema, pigmentation or oedema, pigmentation or eczema",
        "skin, change, area, region",
    ),
    Concept.ULCER: Phrases(
        "c6, skin, leg, open, active, venous, stasis, venous leg, venous stasis, active venous, open venous",
        "ulcer, ulceration, ulcerated",
        "skin, wound, bed, area, region",
    ),
}
NOT_FINDINGS = ("background", "leg", "unlabelled", "unlabeled")


class LabelNames:
    """The usual names, and the user's own, which come first."""

    def __init__(self, own: Mapping[str, str] | None = None) -> None:
        self._marks = _usual_marks() | _own_marks(own or {})

    def knows(self, name: str) -> bool:
        return _folded(name) in self._marks

    def mark(self, name: str, problems: list[str]) -> int:
        """`UNMARKED` for what is no finding. A name that is not known is added to `problems`."""
        if not self.knows(name):
            problems.append(
                f"the label '{name:.100}' is not known. Say what it is with --label-name '{name:.100}=CONCEPT' "
                f"(label_names in a job), where CONCEPT is {', '.join(CONCEPTS)} or {IGNORE}"
            )
        return self._marks.get(_folded(name), UNMARKED)

    def worst(self, names: Iterable[str], problems: list[str]) -> int:
        return max((self.mark(name, problems) for name in names), default=UNMARKED)


def _usual_marks() -> dict[str, int]:
    marks = dict.fromkeys(NOT_FINDINGS, UNMARKED)
    for concept, phrases in USUAL_NAMES.items():
        number = str(concept.mark)
        marks[number] = concept.mark
        before = ["", number, *phrases.before.split(",")]
        after = ["", *phrases.after.split(",")]
        plural = ["", "s"]
        for words in product(before, phrases.terms.split(","), after, plural):
            marks[_folded(" ".join(words))] = concept.mark
    return marks


def _own_marks(own: Mapping[str, str]) -> dict[str, int]:
    marks: dict[str, int] = {}
    for name, meaning in own.items():
        mark = MARKS.get(_folded(str(meaning)))
        if mark is None:
            raise InputError(f"The label name '{name}' must mean {', '.join(CONCEPTS)} or {IGNORE}, not '{meaning}'.")
        if marks.setdefault(_folded(str(name)), mark) != mark:
            raise InputError(f"The label name '{name}' is given two meanings.")
    return marks


def _folded(name: str) -> str:
    """Without case, spaces, underscores or hyphens. A hyphen at either end stays, since it may be a minus."""
    name = re.sub(r"[\s_]", "", normalize("NFKC", name).casefold())
    return re.sub(r"(?<=.)[-\u2010-\u2014](?=.)", "", name)
