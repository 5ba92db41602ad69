"""A manifest's columns: which heading means what, and what its cells say."""

import re
from collections import Counter

from cvi_batch.learning.targets import combination
from cvi_batch.patients import folded, plain_heading
from cvi_batch.sources.labels import LabelColumns

# Each column that we rename, then the other headings that stand for it when it is absent.
HEADINGS = {
    "path": ("path", "filepath", "imagepath", "photopath", "file", "filename"),
    "id": ("id",),
    "label": ("label", "severity", "ceap", "ceapclass"),
    "patient": ("patient", "patientid", "patientno", "patientnumber"),
    "side": ("side",),
    "mask": ("mask",),
}
FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "x"), True)
FLAGS |= dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n"), False)
NO_LABEL = ("", "na", "n/a", "#n/a", "nan", "null", "-", "?")
PLACE_ON_THE_BODY = re.compile(
    r"((left|right|lower|upper|medial|lateral|anterior|posterior|[lr])\b[ _-]*)*"
    r"(leg|ankle|calf|shin|foot|heel|toes?|knee|thigh|malleolus|gaiter( area)?)?"
)
# A failed look-up, or a long number that has lost its last digits. Either would make one patient of many.
SPOILT_ID = re.compile(r"#(REF!|N/A|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)|\d[.,]\d+E\+\d\d")
type Record = dict[str, str]  # a row, by column


def is_header(cells: list[str]) -> bool:
    return any(plain_heading(cell) in HEADINGS["path"] for cell in cells)


def column_names(header: list[str], labels: LabelColumns) -> tuple[list[str], list[str]]:
    """The headings, with those that we act on under their own names. And any problems."""
    headings = [clean(heading) for heading in header]
    uses = Counter(heading for heading in headings if heading)
    problems = [f"there are {count} columns named '{name}'" for name, count in uses.items() if count > 1]
    plain = [plain_heading(heading) for heading in headings]
    names = list(headings)
    for column, spellings in (HEADINGS | {name: (plain_heading(name),) for name in labels.names}).items():
        present = [spelling for spelling in spellings if spelling in plain]
        if present:
            places = [place for place, spelling in enumerate(plain) if spelling == present[0]]
            if len({headings[place] for place in places}) > 1:
                problems.append(f"more than one column could be '{column}'")
            names[places[0]] = column
        elif column in labels.names:
            problems.append(f"there is no column '{column}'")
    return names, problems


def clean(cell: str) -> str:
    return cell.strip().strip("\ufeff\u200b").strip()


def is_on_the_body(site: str) -> bool:
    """Taken for a clinic, it would make two patients of one, and put them on both sides of a split."""
    return len(site) > 2 and bool(PLACE_ON_THE_BODY.fullmatch(folded(site[:80])))


def label_in(record: Record, labels: LabelColumns) -> str:
    """Empty for an unlabelled photo."""
    if labels.names and not record[labels.names[0]]:
        return ""
    if labels.flags:
        return combination(name for name in labels.flags if FLAGS[record[name].lower()])
    if labels.hierarchy:
        return "/".join(record[name].replace("/", "-") or "-" for name in labels.hierarchy)
    return "" if record.get("label", "").lower() in NO_LABEL else record["label"]


def is_annotation(column: str) -> bool:
    """The columns `annotation`, `annotation 2` and so on each hold one rater's mask."""
    return bool(re.fullmatch(r"annotation\d*", plain_heading(column)))
