"""A manifest: a table with a row for each photo. It is checked whole before any photo is read."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

from cvi_batch.errors import InputError, problems_in
from cvi_batch.learning.targets import combination
from cvi_batch.sources.annotations import PaintedMask
from cvi_batch.sources.folders import file_at
from cvi_batch.sources.items import File, Item
from cvi_batch.sources.labels import LabelColumns, severity
from cvi_batch.sources.tables import Table, read_table
from cvi_batch.storage import files

# Each column that we act on, then the other headings that stand for it when it is absent.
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
Record = dict[str, str]  # a row, by column
Problems = list[tuple[int, str]]  # each with its row's number


def read_manifest(url: str, labels: LabelColumns | None) -> Iterator[Item]:
    """`labels` are given for training. They are then checked too, and a missing file is a fault of the table."""
    table = read_table(url, is_header=lambda cells: any(_plain(cell) in HEADINGS["path"] for cell in cells))
    _, header = next(iter(table()))
    manifest = _Manifest(url, table, _column_names(header, url, labels or LabelColumns()), labels)
    manifest.check()
    return manifest.items()


@dataclass(frozen=True)
class _Manifest:
    """It goes through its table once to check it and once to list it, so a million rows are never held at once."""

    url: str
    table: Table
    names: list[str]
    labels: LabelColumns | None

    def check(self) -> None:
        problems: Problems = []
        first_row_of: dict[str, int] = {}
        rows_with_label: dict[str, list[int]] = defaultdict(list)
        any_file_exists = False
        for number, record in self._records(problems):
            earlier = first_row_of.setdefault(_image(record), number)
            if earlier != number:
                problems.append((number, f"'{_image(record)}' is already in row {earlier}"))
            any_file_exists = any_file_exists or self._file(record["path"]).exists
            if self.labels:
                problems += [(number, problem) for problem in self._training_problems(record, self.labels)]
                rows_with_label[_label(record, LabelColumns())].append(number)
        if self.labels and not self.labels.names:
            problems += _misspelt_severities(rows_with_label)
        name = files.shown(self.url)
        if problems:
            raise problems_in(name, [f"row {number}: {problem}" for number, problem in sorted(problems)])
        if first_row_of and not any_file_exists:
            raise InputError(f"None of the files in {name} exists. Paths are relative to the manifest.")

    def _training_problems(self, record: Record, labels: LabelColumns) -> Iterator[str]:
        for path in (record["path"], record.get("mask"), *_painted_masks(record)):
            if path and not self._file(path).exists:
                yield f"there is no file '{path}'"
        flags = {record[name].lower() for name in labels.flags}
        if any(flags) and not flags <= FLAGS.keys():
            yield f"{', '.join(labels.flags)} must all be 0 or 1, or all be empty"

    def items(self) -> Iterator[Item]:
        records = (record for _, record in self._records([]))
        with ThreadPoolExecutor(16) as pool:
            while some := list(islice(records, 1000)):
                takes_requests = files.is_remote(self.url) or files.is_remote(some[0]["path"])
                yield from pool.map(self._item, some) if takes_requests else map(self._item, some)

    def _item(self, record: Record) -> Item:
        return Item(
            _image(record),
            self._file(record["path"]),
            label=_label(record, self.labels) if self.labels else "",
            patient=record.get("patient", ""),
            mask=self._file(record["mask"]) if record.get("mask") else None,
            raters=tuple(PaintedMask(self._file(path)) for path in _painted_masks(record)) if self.labels else (),
            columns=tuple(record.items()),
        )

    def _records(self, problems: Problems) -> Iterator[tuple[int, Record]]:
        rows = ((number, [_clean(cell) for cell in cells]) for number, cells in self.table())
        _, header = next(rows)
        for number, cells in rows:
            if not any(cells) or cells == header or _is_comment(cells[0]):
                continue
            padded = cells + [""] * len(self.names)
            record = {name: cell for name, cell in zip(self.names, padded, strict=False) if name}
            if any(cells[len(self.names) :]):
                problems.append((number, f"it has {len(cells)} cells, and the header has {len(self.names)}"))
            elif not record["path"]:
                problems.append((number, "the path is empty"))
            elif re.match(r"[A-Za-z]:[\\/]|\\\\", record["path"]):
                problems.append((number, f"'{record['path']}' is on a Windows drive. Make it relative to the manifest"))
            else:
                yield number, record

    def _file(self, path: str) -> File:
        path = path.replace("\\", "/").removeprefix("file://")
        if path.startswith("/") or files.is_remote(path):
            return file_at(path)
        folder = self.url.rpartition("/")[0]
        scheme, separator, rest = files.join(folder, path).rpartition("://")
        return file_at(scheme + separator + posixpath.normpath(rest))  # S3 knows nothing of ".."


def _column_names(header: list[str], url: str, labels: LabelColumns) -> list[str]:
    """The headings, with those that we act on under their own names."""
    headings = [_clean(heading) for heading in header]
    uses = Counter(heading for heading in headings if heading)
    problems = [f"there are {count} columns named '{name}'" for name, count in uses.items() if count > 1]
    plain = [_plain(heading) for heading in headings]
    names = list(headings)
    for column, spellings in (HEADINGS | {name: (_plain(name),) for name in labels.names}).items():
        present = [spelling for spelling in spellings if spelling in plain]
        if present:
            places = [place for place, spelling in enumerate(plain) if spelling == present[0]]
            if len({headings[place] for place in places}) > 1:
                problems.append(f"more than one column could be '{column}'")
            names[places[0]] = column
        elif column in labels.names:
            problems.append(f"there is no column '{column}'")
    if problems:
        raise problems_in(files.shown(url), [f"header: {problem}" for problem in problems])
    return names


def _misspelt_severities(rows_with_label: dict[str, list[int]]) -> Problems:
    """Where most labels are severities, the others are slips."""
    severities = sum(len(rows) for label, rows in rows_with_label.items() if severity(label))
    others = [
        (number, f"the label '{label}' is not mild, moderate, severe or C0 to C6")
        for label, rows in rows_with_label.items()
        if label and not severity(label)
        for number in rows
    ]
    return others if severities >= len(others) else []


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _clean(cell: str) -> str:
    return cell.strip().strip("\ufeff\u200b").strip()


def _is_comment(cell: str) -> bool:
    ends_in_a_suffix = "." in cell[-5:]  # "# 1.jpg" is a file
    return cell.startswith("# ") and not ends_in_a_suffix


def _image(record: Record) -> str:
    return record.get("id") or re.sub(r"^(\./)+", "", files.shown(record["path"]).replace("\\", "/"))


def _label(record: Record, labels: LabelColumns) -> str:
    """Empty for an unlabelled photo."""
    if labels.names and not record[labels.names[0]]:
        return ""
    if labels.flags:
        return combination(name for name in labels.flags if FLAGS[record[name].lower()])
    if labels.hierarchy:
        return "/".join(record[name].replace("/", "-") or "-" for name in labels.hierarchy)
    return "" if record.get("label", "").lower() in NO_LABEL else record["label"]


def _painted_masks(record: Record) -> list[str]:
    """The columns `annotation`, `annotation 2` and so on each hold one rater's mask."""
    return [path for name, path in record.items() if path and re.fullmatch(r"annotation\d*", _plain(name))]
