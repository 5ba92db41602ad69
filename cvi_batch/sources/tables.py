"""Tables as spreadsheets save them -> numbered rows of text. Ids stay as they were typed."""

import csv
import datetime
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from cvi_batch.errors import InputError
from cvi_batch.storage import files

TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".ndjson", ".parquet", ".xls", ".ods")
HEADER_WITHIN = 50  # rows
Rows = Iterable[tuple[int, list[str]]]
IsHeader = Callable[[list[str]], bool]


def read_table(url: str, is_header: IsHeader) -> Callable[[], Rows]:
    """A way to go through the table's rows, from its header on. Titles and notes above that are passed over."""
    data, suffix = files.read(url), files.shown(url).lower().rpartition(".")[2]
    if suffix in ("xls", "ods"):
        raise InputError(f"{files.shown(url)}: save it as .xlsx or .csv.")
    reader = {"xlsx": _sheets, "jsonl": _json_lines, "ndjson": _json_lines, "parquet": _parquet}.get(suffix, _text)
    try:
        readings = reader(data)
        starts = {name: _header_row(rows(), is_header) for name, rows in readings.items()}
    except (ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{files.shown(url)} cannot be read as {suffix}: {error}") from error
    found = {name: start for name, start in starts.items() if start}
    if not found:
        first = next((cells for rows in readings.values() for _, cells in rows() if any(cells)), [])
        raise InputError(f"{files.shown(url)} has no header row with a 'path' column. It starts: {first!r:.200}")
    if suffix == "xlsx" and len(found) > 1:
        raise InputError(f"{files.shown(url)} has photos on several sheets ({', '.join(found)}). Keep one.")
    name = max(found, key=lambda name: found[name][1])
    return lambda: islice(readings[name](), found[name][0], None)


def _header_row(rows: Rows, is_header: IsHeader) -> tuple[int, int] | None:
    """Its position and its width."""
    try:
        return next(((n, len(row)) for n, (_, row) in enumerate(islice(rows, HEADER_WITHIN)) if is_header(row)), None)
    except InputError:  # not with this separator
        return None


def decoded(data: bytes) -> str:
    from charset_normalizer import from_bytes

    if (text := from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()) is None:
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return str(text)


def _text(data: bytes) -> dict[str, Callable[[], Rows]]:
    """One reading for each separator. The one that finds the widest header is right."""
    text = decoded(data).rstrip("\x1a\0")

    def rows(separator: str) -> Iterator[tuple[int, list[str]]]:
        lines = (found[0] for found in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
        number = 0
        try:  # strictly, or a stray quotation mark would swallow the rows after it
            for number, cells in enumerate(
                csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
            ):
                yield number, cells
        except csv.Error as error:
            raise InputError(
                f"Row {number + 1} of the table has a stray or unclosed quotation mark: {error}."
            ) from error

    return {separator: partial(rows, separator) for separator in ",;\t|"}


def _cell(value: Any, number_format: str = "") -> str:
    """What the spreadsheet shows: 7.0 is 7, and 7 in the format 000 is 007."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        if value != value:
            return ""
        width = len(number_format) if set(number_format) == {"0"} else 0
        return str(int(value)).zfill(width) if float(value).is_integer() else repr(value)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)


def _sheets(data: bytes) -> dict[str, Callable[[], Rows]]:
    from openpyxl import load_workbook

    def rows(sheet: Any) -> list[tuple[int, list[str]]]:
        grid = [[_cell(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows()]
        for merged in sheet.merged_cells.ranges:  # a patient merged over several rows belongs to them all
            for row in grid[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        return list(enumerate(grid, 1))

    book = load_workbook(io.BytesIO(data), data_only=True)
    return {sheet.title: rows(sheet).copy for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _json_lines(data: bytes) -> dict[str, Callable[[], Rows]]:
    records, problems = {}, []
    for number, line in enumerate(re.split(r"\r\n?|\n", decoded(data)), 1):
        try:
            if line.strip():
                records[number] = json.loads(line, parse_int=str, parse_float=str) | {}
        except (ValueError, TypeError):
            problems.append(str(number))
    if problems:
        raise ValueError(f"these rows are not JSON objects: {', '.join(problems[:50])}")
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    rows = [(number, [_cell(record.get(name)) for name in names]) for number, record in records.items()]
    return {"": [(0, names), *rows].copy}


def _parquet(data: bytes) -> dict[str, Callable[[], Rows]]:
    import pyarrow.parquet as pq

    table = pq.read_table(io.BytesIO(data))

    def rows() -> Iterator[tuple[int, list[str]]]:
        yield 0, table.column_names
        records = (record for batch in table.to_batches(10_000) for record in batch.to_pylist())
        yield from ((number, list(map(_cell, record.values()))) for number, record in enumerate(records, 1))

    return {"": rows}
