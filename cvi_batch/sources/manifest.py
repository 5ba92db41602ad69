"""A manifest: a table with a row for each photo. It is checked whole before any photo is read."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched, islice, zip_longest

from cvi_batch.dates import Order
from cvi_batch.errors import InputError, problems_in
from cvi_batch.patients import patient_heading, site_heading, taken_heading
from cvi_batch.redaction import carried
from cvi_batch.sources import columns
from cvi_batch.sources.annotations import PaintedMask
from cvi_batch.sources.columns import FLAGS, Record, label_in
from cvi_batch.sources.date_columns import DateColumn
from cvi_batch.sources.entries import Entry, Held, PassedOver, Problem, Source
from cvi_batch.sources.folders import AT_A_TIME, file_spelt_like
from cvi_batch.sources.items import File, Item
from cvi_batch.sources.labels import LabelColumns, severity, severity_among_others
from cvi_batch.sources.litter import is_named_as_a_picture
from cvi_batch.sources.tables import read_table
from cvi_batch.storage import files
from cvi_batch.storage.systems import is_remote, is_web

type Problems = list[tuple[int, str]]  # each with its row's number
type Find = Callable[[str], File]  # from a path as the manifest has it
WINDOWS_DRIVE = re.compile(r"[A-Za-z]:[\\/]|\\\\")
REQUESTS_AT_ONCE = 16


class Manifest:
    """It goes through its table once to check it and once to list it, so a million rows are never held at once.

    `labels` are given for training. They are then checked too, and a missing file is a fault of the table.
    """

    def __init__(self, file: File, name: str, find: Find, labels: LabelColumns | None, dates: Order | None) -> None:
        self.name = name
        self.find = find
        self.labels = labels
        self.table = read_table(file, name, columns.is_header)
        _, header = next(iter(self.table()))
        self.header = list(map(columns.clean, header))
        self.names, problems = columns.column_names(header, labels or LabelColumns())
        if problems:
            raise problems_in(name, [f"header: {problem}" for problem in problems])
        self.patient, self.site = patient_heading(tuple(self.names)), site_heading(tuple(self.names))
        self.taken = "" if labels else taken_heading(tuple(self.names))
        self.dates = DateColumn(name, dates)
        self.annotations = list(filter(columns.is_annotation, self.names))
        self.path_columns = {"path", "mask", *self.annotations}
        self.rows = self.comments = 0  # once it is checked: the rows that are not blank, and the comments among them

    def check(self, image_of: Callable[[Record], str]) -> None:
        problems: Problems = []
        first_row_of: dict[str, int] = {}
        rows_with_label: dict[str, list[int]] = defaultdict(list)
        for number, cells in self._rows():
            self.rows += 1
            record = self._record(cells)
            if record is None:
                self.comments += 1
                continue
            if fault := self._fault_in(cells, record):
                problems.append((number, fault))
                continue
            earlier = first_row_of.setdefault(image_of(record), number)
            if earlier != number:
                problems.append((number, f"'{image_of(record)}' is already in row {earlier}"))
            if self.taken:
                self.dates.add(record[self.taken], f"row {number}")
            if self.labels:
                problems += [(number, problem) for problem in self._training_problems(record, self.labels)]
                rows_with_label[label_in(record, LabelColumns())].append(number)
        if self.labels and not self.labels.names:
            problems += _misspelt_severities(rows_with_label)
        if problems:
            raise problems_in(self.name, [f"row {number}: {problem}" for number, problem in sorted(problems)])

    def _training_problems(self, record: Record, labels: LabelColumns) -> Iterator[str]:
        for path in (record["path"], *self.masks_in(record)):
            if not self.find(path).exists:
                yield f"there is no file '{path}'"
        flags = {record[name].lower() for name in labels.flags}
        if any(flags) and not flags <= FLAGS.keys():
            yield f"{', '.join(labels.flags)} must all be 0 or 1, or all be empty"

    def masks_in(self, record: Record) -> list[str]:
        return [record[name] for name in ("mask", *self.annotations) if record.get(name)]

    def records(self) -> Iterator[Record]:
        return filter(None, (self._record(cells) for _, cells in self._rows()))

    def item(self, record: Record, image: str, file: File) -> Item:
        kept = {name: carried(cell, is_path=name in self.path_columns) for name, cell in record.items()}
        if self.patient:
            kept["patient"] = kept[self.patient]
        painted = [record[name] for name in self.annotations if record[name]] if self.labels else []
        item = Item(
            image,
            file,
            label=label_in(kept, self.labels) if self.labels else "",
            mask=self.find(record["mask"]) if record.get("mask") else None,
            raters=tuple(PaintedMask(self.find(path)) for path in painted),
            columns=tuple(kept.items()),
        )
        return self.dates.dated(item, record[self.taken]) if self.taken else item

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Those below the header that are not blank."""
        cleaned = ((number, list(map(columns.clean, cells))) for number, cells in islice(self.table(), 1, None))
        return ((number, cells) for number, cells in cleaned if any(cells))

    def _record(self, cells: list[str]) -> Record | None:
        """None for a comment, or the header again."""
        record = {name: cell for name, cell in zip_longest(self.names, cells, fillvalue="") if name}
        return None if cells == self.header or self._is_comment(cells, record["path"]) else record

    def _fault_in(self, cells: list[str], record: Record) -> str | None:
        if any(cells[len(self.names) :]):
            return f"it has {len(cells)} cells, and the header has {len(self.names)}"
        if not record["path"]:
            return "the path is empty"
        if WINDOWS_DRIVE.match(record["path"]) and os.name != "nt":
            return f"'{record['path']}' is on a Windows drive. Make it relative to the manifest"
        if self.patient and columns.SPOILT_ID.fullmatch(record[self.patient]):
            return f"the patient '{record[self.patient]}' is what a spreadsheet has made of an id. Save ids as text"
        if self.patient and self.site and columns.is_on_the_body(record[self.site]):
            return f"'{self.site}' names a clinic, and not '{record[self.site]}'. Call that column body_site"
        return None

    def _is_comment(self, cells: list[str], path: str) -> bool:
        """It starts with "#", has not the shape of a row, and names no photo. Patient "# 12" is no comment."""
        if not cells[0].startswith("#") or (len(cells) == len(self.names) and any(cells[1:])):
            return False
        return not (is_named_as_a_picture(path) or (path and self.find(path).exists))


def read_manifest(source: Source, file: File, labels: LabelColumns | None) -> Iterator[Entry]:
    """Of a manifest that is the source itself."""
    folder, name = files.split(source.url)
    find = partial(find_from, folder, source)
    manifest = Manifest(file, files.join(files.shown(folder), name), find, labels, source.dates)
    manifest.check(_image)
    manifest.dates.check()
    problems = manifest.dates.problems()
    if manifest.rows > manifest.comments and not any(find(record["path"]).exists for record in manifest.records()):
        absent = f"None of the files in {source.name} exists."
        if not source.had_photos:
            raise InputError(f"{absent} Paths are relative to the manifest.")
        problems.append(Problem(f"{absent} Is their folder mounted?"))
    return _entries(manifest, folder, source, problems)


def _entries(manifest: Manifest, folder: str, source: Source, problems: list[Problem]) -> Iterator[Entry]:
    yield from problems
    yield Held(manifest.rows)
    yield from [PassedOver("comment")] * manifest.comments
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        for some in batched(manifest.records(), AT_A_TIME, strict=False):
            urls = [url_from(folder, record["path"]) for record in some]
            if is_remote(urls[0]):
                found = list(pool.map(manifest.find, [record["path"] for record in some]))
            else:
                found = source.patience.map(file_spelt_like, urls, if_stalled=File.unseen)
            yield from map(manifest.item, some, map(_image, some), found, strict=True)


def url_from(folder: str, path: str) -> str:
    """Where a manifest in this folder means by a path."""
    path = path.removeprefix("file://")
    if is_remote(path):
        return path
    path = path.replace("\\", "/")
    if path.startswith("/") or WINDOWS_DRIVE.match(path):
        return path
    while path.startswith(("./", "../")):  # S3 knows nothing of these
        step, _, path = path.partition("/")
        folder = files.split(folder)[0] if step == ".." else folder
    is_literal = is_remote(folder) and "./" not in path  # a key can have two slashes in a row
    return files.join(folder, path if is_literal or is_web(folder) else posixpath.normpath(path))


def find_from(folder: str, source: Source, path: str) -> File:
    (file,) = source.patience.map(file_spelt_like, [url_from(folder, path)], if_stalled=File.unseen)
    return file


def _image(record: Record) -> str:
    return carried(record.get("id") or re.sub(r"^(\./)+", "", files.shown(record["path"]).replace("\\", "/")))


def _misspelt_severities(rows_with_label: dict[str, list[int]]) -> Problems:
    """Where most labels are severities, the others are slips."""
    severities = sum(len(rows) for label, rows in rows_with_label.items() if severity(label))
    others = [
        (number, f"the label '{label}' is not mild, moderate, severe or C0 to C6")
        for label, rows in rows_with_label.items()
        if label and not severity_among_others(label)
        for number in rows
    ]
    return others if severities >= len(others) else []
