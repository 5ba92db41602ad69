"""A manifest: a table with a row for each photo. It is checked whole before any photo is read."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from cvi_batch.errors import InputError, problems_in
from cvi_batch.learning.targets import combination
from cvi_batch.sources.annotations import PaintedMask
from cvi_batch.sources.folders import file_at
from cvi_batch.sources.items import File, Item
from cvi_batch.sources.labels import LabelColumns, severity
from cvi_batch.sources.tables import Rows, read_table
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
Record = dict[str, str]


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _clean(cell: str) -> str:
    return cell.strip().strip("\ufeff\u200b").strip()


def read_manifest(url: str, training: bool, columns: LabelColumns) -> Iterator[Item]:
    """For `training`, labels are checked too, and a missing file is a fault of the table."""
    rows = read_table(url, lambda cells: any(_plain(cell) in HEADINGS["path"] for cell in cells))
    names = _columns(next(iter(rows()))[1], url, columns)
    folder = url.rpartition("/")[0]

    def locate(path: str) -> File:
        path = path.replace("\\", "/").removeprefix("file://")
        if not (path.startswith("/") or files.is_remote(path)):
            scheme, mark, inside = files.join(folder, path).rpartition("://")
            path = scheme + mark + posixpath.normpath(inside)
        return file_at(path)

    problems: list[tuple[int, str]] = []
    first_row: dict[str, int] = {}
    labels: dict[str, list[int]] = defaultdict(list)
    any_found = False
    for number, record in _records(rows(), names, problems):
        if (earlier := first_row.setdefault(_image(record), number)) != number:
            problems.append((number, f"'{_image(record)}' is already in row {earlier}"))
        any_found = any_found or bool(locate(record["path"]).version)
        if training:
            paths = filter(None, [record["path"], record.get("mask"), *_painted(record)])
            problems += [(number, f"there is no file '{path}'") for path in paths if not locate(path).version]
            labels[_label(record, LabelColumns())].append(number)
            flags = [record[name].lower() for name in columns.flags]
            if any(flags) and not set(flags) <= set(FLAGS):
                problems.append((number, f"{', '.join(columns.flags)} must all be 0 or 1, or all be empty"))
    graded = Counter(bool(severity(label)) for label, where in labels.items() if label for _ in where)
    if graded[True] >= graded[False] and not columns.names:
        odd = ((n, label) for label, where in labels.items() if label and not severity(label) for n in where)
        problems += [(n, f"the label '{label}' is not mild, moderate, severe or C0 to C6") for n, label in odd]
    if problems:
        raise problems_in(files.shown(url), [f"row {number}: {problem}" for number, problem in sorted(problems)])
    if first_row and not any_found:
        raise InputError(f"None of the files in {files.shown(url)} exists. Paths are relative to the manifest.")

    def item(record: Record) -> Item:
        return Item(
            _image(record),
            locate(record["path"]),
            _label(record, columns) if training else "",
            record.get("patient", ""),
            locate(record["mask"]) if record.get("mask") else None,
            tuple(PaintedMask(locate(path)) for path in _painted(record)) if training else (),
            tuple(record.items()),
        )

    def items() -> Iterator[Item]:
        records = (record for _, record in _records(rows(), names, []))
        with ThreadPoolExecutor(16) as pool:  # each remote file takes a request to look at
            while some := list(islice(records, 1000)):
                yield from (pool.map if files.is_remote(url) or files.is_remote(some[0]["path"]) else map)(item, some)

    return items()


def _columns(header: list[str], url: str, columns: LabelColumns) -> list[str]:
    """The headings, with those that we act on under their own names."""
    names = [_clean(heading) for heading in header]
    plain = [_plain(name) for name in names]
    problems = [
        f"there are {count} columns named '{name}'" for name, count in Counter(names).items() if name and count > 1
    ]
    for column, spellings in (HEADINGS | {name: (_plain(name),) for name in columns.names}).items():
        if spelling := next((spelling for spelling in spellings if spelling in plain), None):
            if plain.count(spelling) > names.count(names[plain.index(spelling)]):
                problems.append(f"more than one column could be '{column}'")
            names[plain.index(spelling)] = column
        elif column in columns.names:
            problems.append(f"there is no column '{column}'")
    if problems:
        raise problems_in(files.shown(url), [f"header: {problem}" for problem in problems])
    return names


def _records(rows: Rows, names: list[str], problems: list[tuple[int, str]]) -> Iterator[tuple[int, Record]]:
    rows = iter(rows)
    header = [_clean(cell) for cell in next(rows)[1]]
    for number, raw in rows:
        cells = [_clean(cell) for cell in raw]
        if not any(cells) or cells == header or (cells[0].startswith("# ") and "." not in cells[0][-5:]):
            continue
        record = {name: cell for name, cell in zip(names, cells + [""] * len(names), strict=False) if name}
        if any(cells[len(names) :]):
            problems.append((number, f"it has {len(cells)} cells, and the header has {len(names)}"))
        elif not record["path"]:
            problems.append((number, "the path is empty"))
        elif re.match(r"[A-Za-z]:[\\/]|\\\\", record["path"]):
            problems.append((number, f"'{record['path']}' is on a Windows drive. Make it relative to the manifest"))
        else:
            yield number, record


def _image(record: Record) -> str:
    return record.get("id") or re.sub(r"^(\./)+", "", files.shown(record["path"]).replace("\\", "/"))


def _label(record: Record, columns: LabelColumns) -> str:
    if columns.flags:
        return record[columns.flags[0]] and combination(name for name in columns.flags if FLAGS[record[name].lower()])
    if columns.hierarchy:
        return record[columns.hierarchy[0]] and "/".join(
            record[name].replace("/", "-") or "-" for name in columns.hierarchy
        )
    return "" if record.get("label", "").lower() in NO_LABEL else record["label"]


def _painted(record: Record) -> list[str]:
    """The columns `annotation`, `annotation 2` and so on each hold one rater's mask."""
    return [path for name, path in record.items() if path and re.fullmatch(r"annotation\d*", _plain(name))]
