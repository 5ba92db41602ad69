"""The sheets of an xlsx workbook, at a cost that follows the cells that hold something.

`load_workbook` will not do. It makes every cell up to the farthest, and every cell of a merged range. Read-only, it
knows no merged ranges. Neither way shows both a formula and its value. So openpyxl's own steps are called here.
"""

import io
import warnings
import zipfile
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

from cvi_batch.sources.cells import MOST_BYTES, MOST_CELLS, BadTable, Rows, cell_text, check_limit

# Sheets pack to about a tenth. Parts that pack tighter than this may unpack to so many bytes in all.
TIGHTEST_PACKING, MOST_TIGHTLY_PACKED = 200, 10_000_000
MOST_CELLS_NAMED = 20  # in one error, for each cause
NOT_CALCULATED = "a formula with no stored value (open the workbook in a spreadsheet, recalculate and save it)"
# What openpyxl lets out when a part is not what it expects.
UNEXPECTED = (ValueError, TypeError, LookupError, AttributeError, OSError, OverflowError)


@dataclass
class Sheet:
    """A `Table` of the rows and columns in which something is written."""

    title: str
    texts: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))  # by row, then by column
    faults: dict[tuple[int, int], str] = field(default_factory=dict)  # what a cell has in place of a value
    merged_down_to: dict[tuple[int, int], int] = field(default_factory=dict)  # by each range's first row and column
    columns: set[int] = field(default_factory=lambda: {1})

    def __call__(self) -> Rows:
        columns = sorted(self.columns)
        merged: dict[int, tuple[int, str]] = {}  # for each column, its latest range's last row and text
        for number in sorted(self.texts):
            # A patient merged over several rows belongs to them all.
            row = self.texts[number] | {column: text for column, (last, text) in merged.items() if number <= last}
            for column, text in self.texts[number].items():
                if last_row := self.merged_down_to.get((number, column)):
                    merged[column] = last_row, text
            yield number, [row.get(column, "") for column in columns]

    def check_from(self, header_row: int) -> None:
        """Titles above the header and notes beside the table may hold what they like."""
        check_limit(len(self.texts) * len(self.columns), MOST_CELLS, "cells")
        cells_with: dict[str, list[str]] = defaultdict(list)
        for (row, column), fault in self.faults.items():
            if row >= header_row and column in self.texts[header_row]:
                cells_with[fault].append(f"{get_column_letter(column)}{row}")
        if cells_with:
            causes = "; ".join(f"{fault} in {_listed(cells)}" for fault, cells in cells_with.items())
            raise BadTable(f"the sheet '{self.title}' has {causes}")


def _listed(cells: list[str]) -> str:
    more = len(cells) - MOST_CELLS_NAMED
    return ", ".join(cells[:MOST_CELLS_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def visible_sheets(data: bytes) -> list[Sheet]:
    try:
        _check_zip(data)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError) as error:
        raise BadTable(f"it is damaged or cut short ({error})") from error
    try:
        with warnings.catch_warnings(action="ignore"):  # of the styles and extensions that openpyxl passes over
            return _sheets(ExcelReader(io.BytesIO(data), keep_links=False))
    except ElementTree.ParseError as error:
        raise BadTable(f"the XML in it is broken ({error})") from error
    except RecursionError as error:
        raise BadTable("the XML in it is nested too deeply") from error
    except UNEXPECTED as error:
        raise BadTable(f"a part of it is missing or damaged ({error})") from error


def _check_zip(data: bytes) -> None:
    """By the sizes that it declares, which `testzip` then holds it to."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
        if any(part.flag_bits & 1 for part in parts):
            raise BadTable("it needs a password. Save it without one")
        is_packed_as_usual = all(part.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for part in parts)
        if "[Content_Types].xml" not in archive.namelist() or not is_packed_as_usual:
            raise BadTable("it is a zip, but not an Excel workbook. Save it as .xlsx or .csv")
        check_limit(sum(part.file_size for part in parts), MOST_BYTES, "bytes once unpacked")
        tight = sum(part.file_size for part in parts if part.file_size > TIGHTEST_PACKING * part.compress_size)
        check_limit(tight, MOST_TIGHTLY_PACKED, f"bytes in parts that unpack to {TIGHTEST_PACKING} times their size")
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")


def _sheets(reader: ExcelReader) -> list[Sheet]:
    reader.read_manifest()
    reader.read_strings()
    reader.read_workbook()
    apply_stylesheet(reader.archive, reader.wb)
    about = ElementTree.fromstring(reader.archive.read(reader.parser.workbook_part_name))
    if "purl.oclc.org" in about.tag:
        raise BadTable("it is in Strict Open XML. Save it as an ordinary .xlsx or .csv")
    # A program that cannot calculate asks the spreadsheet to. openpyxl's own reading of this is true by default.
    awaits_calculation = any(part.get("fullCalcOnLoad") in ("1", "true") for part in about.iterfind("{*}calcPr"))
    parts = {
        link.target: entry.name
        for entry, link in reader.parser.find_sheets()
        if entry.state == "visible" and link.Type.endswith("/worksheet")
    }
    return [_SheetParser(reader, part, awaits_calculation).sheet(title) for part, title in parts.items()]


class _SheetParser(WorkSheetParser):
    def __init__(self, reader: ExcelReader, part: str, awaits_calculation: bool) -> None:
        book = reader.wb
        super().__init__(
            reader.archive.open(part),
            reader.shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        self.awaits_calculation = awaits_calculation
        self.styles = book.create_sheet()  # a cell finds its number format through a sheet

    def parse_cell(self, element: ElementTree.Element) -> dict[str, Any]:
        cell = super().parse_cell(element)
        if element.find(FORMULA_TAG) is not None and not self._is_calculated(element):
            cell |= {"value": "=", "fault": NOT_CALCULATED}
        elif cell["data_type"] == "e":
            cell["fault"] = f"the error {cell['value']}"
        return cell

    def _is_calculated(self, formula: ElementTree.Element) -> bool:
        stored = formula.findtext(VALUE_TAG)
        if self.awaits_calculation and stored in ("", "0"):  # which such programs store in place of any result
            return False
        is_empty_text = stored == "" and formula.get("t") == "str"
        return bool(stored) or is_empty_text or formula.get("t") == "inlineStr"

    def sheet(self, title: str) -> Sheet:
        sheet = Sheet(title)
        characters = 0  # one shared string can fill any number of cells
        for _, cells in self.parse():
            self.row_dimensions.clear()
            for cell in cells:
                if text := self._text(cell):
                    _write(sheet, cell, text)
                    characters += len(text)
            check_limit(characters, MOST_BYTES, "characters")
        for merged in self.merged_cells.mergeCell if self.merged_cells else ():
            sheet.merged_down_to[merged.min_row, merged.min_col] = merged.max_row
        return sheet

    def _text(self, cell: dict[str, Any]) -> str:
        if not isinstance(cell["value"], int | float):
            return cell_text(cell["value"])
        styled = ReadOnlyCell(self.styles, cell["row"], cell["column"], cell["value"], style_id=cell["style_id"])
        return cell_text(cell["value"], styled.number_format)


def _write(sheet: Sheet, cell: dict[str, Any], text: str) -> None:
    row, column = cell["row"], cell["column"]
    if sheet.texts[row].setdefault(column, text) != text:
        raise BadTable(f"{get_column_letter(column)}{row} has two values")
    sheet.columns.add(column)
    if "fault" in cell:
        sheet.faults[row, column] = cell["fault"]
