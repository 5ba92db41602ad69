"""Tables as spreadsheets save them -> numbered rows of text. Ids stay as they were typed."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from cvi_batch.errors import InputError
from cvi_batch.sources.cells import (
    MOST_CELLS,
    MOST_COLUMNS,
    MOST_FILE_BYTES,
    BadTable,
    PastLimit,
    Rows,
    Table,
    cell_text,
    check_limit,
)
from cvi_batch.sources.items import File
from cvi_batch.sources.parquet_tables import parquet_table

TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".ndjson", ".parquet", ".xls", ".ods")
HEADER_WITHIN = 50  # rows
WIDEST = 16_384  # columns, with or without a heading. Excel has no more
LONGEST_LINE = 1_000_000  # bytes
FIRST_BYTES = 2 * LONGEST_LINE  # of a long text, that are checked before the rest is decoded
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # strictest first
SEPARATORS = ",;\t|"
# How files start, with the suffix that they should have and what they are.
SIGNATURES = {
    b"PK\3\4": ("xlsx", "a workbook or a zip"),
    b"PAR1\x15": ("parquet", "a Parquet file"),
    b"\xd0\xcf\x11\xe0": ("", "a workbook with a password, or an old .xls one"),
    b"\x1f\x8b": ("", "packed with gzip"),
}
type IsHeader = Callable[[list[str]], bool]
_JSON = json.JSONDecoder(parse_int=str, parse_float=str)  # a number that is an id keeps its digits


class NoHeader(InputError):
    """The file can be read, but none of its first rows is a header."""


class _Header(NamedTuple):
    position: int
    number: int
    cells: list[str]


def read_table(file: File, name: str, is_header: IsHeader, wanted: str = "'path'") -> Table:
    """The table from its header on. Titles and notes above that are passed over. `name` gives its suffix.

    A file has several readings: one for each sheet of a workbook, or for each separator that text might have.
    The one with the widest header is right.
    """
    suffix = name.lower().rpartition(".")[2]
    if suffix in ("xls", "ods"):
        raise InputError(f"{name}: save it as .xlsx or .csv.")
    with _naming(name):
        check_limit(file.size, MOST_FILE_BYTES, "bytes")
        readings = _readings(file.read(), suffix, is_header)
        headers = _headers(readings, is_header)
        if not headers:
            raise NoHeader(f"{name} has no header row with a {wanted} column. It starts: {_start(readings)!r:.200}")
        if suffix == "xlsx" and len(headers) > 1:
            raise InputError(f"{name} has such a table on several sheets ({', '.join(headers)}). Keep one.")
        best = max(headers, key=lambda key: len(headers[key].cells))
        table, header = readings[best], headers[best]
        if check_from := getattr(table, "check_from", None):  # a sheet's formulas matter only under a heading
            check_from(header.number)

    def rows() -> Rows:
        with _naming(name):
            yield from islice(table(), header.position, None)

    return rows


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except BadTable as cause:
        raise InputError(f"{name} cannot be read: {' '.join(str(cause).split()).rstrip('.')}.") from cause
    except RecursionError as error:
        raise InputError(f"{name} cannot be read: a value in it is nested too deeply.") from error


def _readings(data: bytes, suffix: str, is_header: IsHeader) -> dict[str, Table]:
    _check_signature(data, suffix)
    if suffix == "xlsx":
        from cvi_batch.sources.workbooks import visible_sheets

        return {sheet.title: sheet for sheet in visible_sheets(data)}
    if suffix == "parquet":
        return {"": parquet_table(data)}
    _check_lines(data)
    if len(data) > FIRST_BYTES:
        _check_first_lines(data, suffix, is_header)
    return _text_readings(data, suffix)


def _check_first_lines(data: bytes, suffix: str, is_header: IsHeader) -> None:
    """Decoding takes several times a file's size, which a table with too many columns is not worth."""
    end = max(data.rfind(line_end, 0, FIRST_BYTES) for line_end in (b"\n", b"\r"))
    end += end % 2  # UTF-16 has pairs of bytes
    try:
        _headers(_text_readings(data[:end], suffix), is_header)
    except PastLimit:
        raise
    except BadTable:  # the cut may be to blame. If not, the whole file has the same fault
        return


def _text_readings(data: bytes, suffix: str) -> dict[str, Table]:
    text = _decoded(data).rstrip("\x1a\0")  # old programs end a file so
    if suffix in ("jsonl", "ndjson"):
        return {"": _json_lines(text)}
    return {separator: partial(_separated, text, separator) for separator in SEPARATORS}


def _check_signature(data: bytes, suffix: str) -> None:
    if suffix == "parquet" and data.startswith(b"PARE"):
        raise BadTable("it is an encrypted Parquet file. Save it without encryption")
    for start, (right_suffix, what) in SIGNATURES.items():
        if data.startswith(start):
            if suffix == right_suffix:
                return
            advice = (
                f"If it is a table, end its name in .{right_suffix}"
                if right_suffix
                else "Save it as a plain .xlsx or .csv"
            )
            raise BadTable(f"it is {what}. {advice}")
    if suffix in ("xlsx", "parquet"):
        raise BadTable(f"it is not in that format, and starts {data[:20]!r}" if data else "it is empty")


def _headers(readings: dict[str, Table], is_header: IsHeader) -> dict[str, _Header]:
    """Of the readings that have one."""
    headers = {key: header for key, table in readings.items() if (header := _find_header(table, is_header))}
    for header in headers.values():
        check_limit(sum(map(bool, header.cells)), MOST_COLUMNS, "columns")
        check_limit(len(header.cells), WIDEST, "cells in its header")
    return headers


def _find_header(table: Table, is_header: IsHeader) -> _Header | None:
    with suppress(_StrayQuote):  # with the wrong separator, quotation marks fall in the wrong places
        for position, (number, cells) in enumerate(islice(table(), HEADER_WITHIN)):
            if is_header(cells):
                return _Header(position, number, cells)
    return None


def _start(readings: dict[str, Table]) -> list[str]:
    for table in readings.values():
        with suppress(_StrayQuote):
            for _, cells in islice(table(), HEADER_WITHIN):
                if any(cells):
                    return [cell[:200] for cell in cells[:50]]
    return []


def _decoded(data: bytes) -> str:
    from charset_normalizer import from_bytes

    readings = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf)
    # By the format, and not by which looks most like a language: an id can look like anything.
    text = min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=None)
    if text is None:
        raise BadTable("it is not text in UTF-8, UTF-16 or Windows-1252")
    return str(text)


def _check_lines(data: bytes) -> None:
    """One endless line would become one list of endless cells."""
    for start in range(0, len(data) - LONGEST_LINE, LONGEST_LINE):
        block = data[start : start + LONGEST_LINE]
        if b"\n" not in block and b"\r" not in block:
            raise BadTable(f"it has a line of over {LONGEST_LINE:,} bytes, which is the limit")


def _lines(text: str) -> Iterator[str]:
    """With their ends, one at a time. A StringIO would hold four bytes for each character."""
    return (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))


class _StrayQuote(BadTable):
    pass


def _separated(text: str, separator: str) -> Rows:
    # Strictly, or a stray quotation mark would swallow the rows after it.
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        fault = "too long a cell, or an" if "field limit" in str(error) else "a stray or"
        raise _StrayQuote(f"Row {number + 1} has {fault} unclosed quotation mark ({error})") from error


def _json_lines(text: str) -> Table:
    """Its columns are all the names that any row has."""
    names: dict[str, None] = {}
    bad = []
    for number, record in _json_records(text):
        if record is None:
            bad.append(str(number))
        else:
            names |= dict.fromkeys(record)
        check_limit(len(names), MOST_COLUMNS, "columns")
        check_limit(len(names) * number, MOST_CELLS, "cells")
        if len(bad) == 50:
            break
    if bad:
        raise BadTable(f"these rows are not JSON objects: {', '.join(bad)}")

    def rows() -> Rows:
        yield 0, list(names)
        for number, record in _json_records(text):
            yield number, [cell_text((record or {}).get(name)) for name in names]

    return rows


def _json_records(text: str) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """None for a line that is no object."""
    for number, line in enumerate(_lines(text), 1):
        if not line.strip():
            continue
        try:
            record = _JSON.decode(line)
            if "\\ud" in line.lower():  # half of a surrogate pair is no text, and could not be stored
                json.dumps(record, ensure_ascii=False).encode()
        except RecursionError as error:
            raise BadTable(f"row {number} is nested too deeply") from error
        except UnicodeEncodeError as error:
            raise BadTable(f"row {number} has a \\u escape that is no character") from error
        except ValueError:
            record = None
        yield number, record if isinstance(record, dict) else None
