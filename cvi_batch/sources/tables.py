"""Tables as spreadsheets save them -> numbered rows of text. Ids stay as they were typed."""

import csv
import datetime
import io
import json
import math
import re
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from cvi_batch.errors import InputError
from cvi_batch.storage import files

TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".ndjson", ".parquet", ".xls", ".ods")
HEADER_WITHIN = 50  # rows
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # strictest first
SEPARATORS = ",;\t|"
Rows = Iterable[tuple[int, list[str]]]  # each with the number that its user sees
Table = Callable[[], Rows]  # gives its rows afresh each time
IsHeader = Callable[[list[str]], bool]


class _Header(NamedTuple):
    position: int
    width: int


def read_table(url: str, is_header: IsHeader) -> Table:
    """The table from its header on. Titles and notes above that are passed over.

    A file has several readings: one for each sheet of a workbook, or for each separator that text might have.
    The one with the widest header is right.
    """
    name = files.shown(url)
    suffix = name.lower().rpartition(".")[2]
    if suffix in ("xls", "ods"):
        raise InputError(f"{name}: save it as .xlsx or .csv.")
    reader = {"xlsx": _sheets, "jsonl": _json_lines, "ndjson": _json_lines, "parquet": _parquet}.get(suffix, _text)
    data = files.read(url)
    try:
        readings = reader(data)
        headers = {key: header for key, table in readings.items() if (header := _find_header(table, is_header))}
    except (ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} cannot be read as {suffix}: {error}") from error
    if not headers:
        first = next((cells for table in readings.values() for _, cells in table() if any(cells)), [])
        raise InputError(f"{name} has no header row with a 'path' column. It starts: {first!r:.200}")
    if suffix == "xlsx" and len(headers) > 1:
        raise InputError(f"{name} has photos on several sheets ({', '.join(headers)}). Keep one.")
    best = max(headers, key=lambda key: headers[key].width)
    return lambda: islice(readings[best](), headers[best].position, None)


def _find_header(table: Table, is_header: IsHeader) -> _Header | None:
    with suppress(InputError):  # with the wrong separator, quotation marks fall in the wrong places
        for position, (_, cells) in enumerate(islice(table(), HEADER_WITHIN)):
            if is_header(cells):
                return _Header(position, len(cells))
    return None


def _decoded(data: bytes) -> str:
    from charset_normalizer import from_bytes

    readings = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf)
    # By the format, and not by which looks most like a language: an id can look like anything.
    text = min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=None)
    if text is None:
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return str(text)


def _text(data: bytes) -> dict[str, Table]:
    text = _decoded(data).rstrip("\x1a\0")  # old programs end a file so
    return {separator: partial(_separated, text, separator) for separator in SEPARATORS}


def _separated(text: str, separator: str) -> Rows:
    # Lines with their ends, one at a time. A StringIO would hold four bytes for each character.
    lines = (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    # Strictly, or a stray quotation mark would swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise InputError(f"Row {number + 1} of the table has a stray or unclosed quotation mark: {error}.") from error


def _cell(value: Any, number_format: str = "") -> str:
    """What the spreadsheet shows: 7.0 is 7, and 7 in the format 000 is 007."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and float(value).is_integer():
        digits = len(number_format) if set(number_format) == {"0"} else 0
        return str(int(value)).zfill(digits)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    return str(value)


def _in_memory(rows: list[tuple[int, list[str]]]) -> Table:
    return lambda: rows


def _sheets(data: bytes) -> dict[str, Table]:
    from openpyxl import load_workbook

    book = load_workbook(io.BytesIO(data), data_only=True)
    return {sheet.title: _sheet(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _sheet(sheet: Any) -> Table:
    grid = [[_cell(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:  # a patient merged over several rows belongs to them all
        column = merged.min_col - 1
        first, *others = grid[merged.min_row - 1 : merged.max_row]
        for row in others:
            row[column] = first[column]
    return _in_memory(list(enumerate(grid, 1)))


def _json_lines(data: bytes) -> dict[str, Table]:
    lines = enumerate(re.split(r"\r\n?|\n", _decoded(data)), 1)
    records = {number: _json_value(line) for number, line in lines if line.strip()}
    if bad := [str(number) for number, record in records.items() if not isinstance(record, dict)]:
        raise ValueError(f"these rows are not JSON objects: {', '.join(bad[:50])}")
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    rows = [(number, [_cell(record.get(name)) for name in names]) for number, record in records.items()]
    return {"": _in_memory([(0, names), *rows])}


def _json_value(line: str) -> Any:
    try:
        return json.loads(line, parse_int=str, parse_float=str)  # a number that is an id keeps its digits
    except ValueError:
        return None


def _parquet(data: bytes) -> dict[str, Table]:
    import pyarrow.parquet as pq

    table = pq.read_table(io.BytesIO(data))

    def rows() -> Rows:
        yield 0, table.column_names
        records = (record for batch in table.to_batches(10_000) for record in batch.to_pylist())
        for number, record in enumerate(records, 1):
            yield number, [_cell(value) for value in record.values()]

    return {"": rows}
