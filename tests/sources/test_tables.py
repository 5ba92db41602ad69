"""A table is read at a cost that follows what it holds, or refused in one line that names the cause."""

import datetime
import gzip
import io
import json
import time
import tracemalloc
import zipfile
from contextlib import suppress

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.styles import Font

from cvi_batch import InputError
from cvi_batch.sources.cells import MOST_FILE_BYTES
from cvi_batch.sources.folders import file_at
from cvi_batch.sources.items import File
from cvi_batch.sources.tables import NoHeader, read_table
from tests.helpers import cli, folder_of, jpeg, zipped

ROWS = [["path", "patient"], ["a.jpg", "7"], ["b.jpg", "8"]]
SHEET, BOOK, TYPES = "xl/worksheets/sheet1.xml", "xl/workbook.xml", "[Content_Types].xml"
MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
CALCULATED = {BOOK: (' fullCalcOnLoad="1"', "")}


def is_header(cells):
    return "path" in cells


@pytest.fixture
def read(tmp_path):
    def read(data, name="m.xlsx"):
        file = file_at(str(folder_of(tmp_path, {name: data}) / name))
        start = time.process_time()
        try:
            return [cells for _, cells in read_table(file, name, is_header)()]
        finally:
            assert time.process_time() - start < 5

    return read


def workbook(rows=ROWS, bold=None, **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    if bold:
        book.active[bold].font = Font(bold=True)
    book.save(file := io.BytesIO())
    return file.getvalue()


def edited(changes, data=None):
    """Each part that is named has a text replaced, or is given whole, or is None and left out."""
    with zipfile.ZipFile(io.BytesIO(data or workbook())) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for name, change in changes.items():
        assert not isinstance(change, tuple) or change[0] in parts[name]
        parts[name] = parts[name].replace(*change) if isinstance(change, tuple) else change
    return zipped({name: text for name, text in parts.items() if text}, compression=zipfile.ZIP_DEFLATED)


def with_rows(xml, changes=None):
    return edited({SHEET: ("</sheetData>", f"{xml}</sheetData>")} | (changes or {}))


def with_patient(cell, changes=None):
    return with_rows(f'<row r="4"><c r="A4" t="str"><v>c.jpg</v></c><c r="B4" {cell}</c></row>', changes)


def with_shared_string(text, uses):
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    rows = "".join(f'<row r="{number + 4}"><c t="s"><v>0</v></c></row>' for number in range(uses))
    strings = {"xl/strings.xml": f'<sst xmlns="{MAIN}"><si><t>{text}</t></si></sst>'}
    return with_rows(
        rows, strings | {TYPES: ("</Types>", f'<Override PartName="/xl/strings.xml" ContentType="{kind}"/></Types>')}
    )


def parquet(table=None, **options):
    pq.write_table(table or pa.table({"path": ["a.jpg", "b.jpg"], "patient": [7, 8]}), file := io.BytesIO(), **options)
    return file.getvalue()


def extract(tmp_path, name, data):
    folder_of(tmp_path, {name: data, "a.jpg": jpeg(), "b.jpg": jpeg(5)})
    return cli("extract", tmp_path / name, "--store", tmp_path / "s", "--method", "lrpm", "--scheduler", "sync")


def test_the_command_reads_a_workbook_with_a_far_bold_cell(tmp_path):
    assert extract(tmp_path, "m.xlsx", workbook(bold="J1048576")).exit_code == 0


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("m.xlsx", workbook(B2="=LEFT(A2,1)", B3="=B2"), "recalculate and save it) in B2, B3"),
        ("m.xlsx", with_rows("<row>"), "the XML in it is broken"),
        ("m.jsonl", '{"path": ' + "[" * 100_000, "row 1 is nested too deeply"),
    ],
    ids=["formulas", "xml", "json"],
)
def test_the_command_names_the_cause(tmp_path, name, data, cause):
    outcome = extract(tmp_path, name, data)
    assert outcome.exit_code == 2
    assert cause in " ".join(outcome.output.split())


def merged(*ranges, **cells):
    xml = "".join(f'<mergeCell ref="{cells}"/>' for cells in ranges)
    return edited({SHEET: ("</sheetData>", f"</sheetData><mergeCells>{xml}</mergeCells>")}, workbook(**cells))


READABLE = {
    "far bold cell": lambda: workbook(bold="XFD1048576"),
    "huge merged range": lambda: merged("C1:XFD1048576"),
    "dimension too small": lambda: edited({SHEET: ('ref="A1:B3"', 'ref="A1"')}),
    "dimension of nonsense": lambda: edited({SHEET: ('ref="A1:B3"', 'ref="?"')}),
    "formula in a title": lambda: workbook([["=TODAY()", "#REF!"], *ROWS]),
}


@pytest.mark.parametrize("kind", READABLE)
def test_what_is_around_the_table_costs_nothing(read, kind):
    assert read(READABLE[kind]()) == ROWS


def test_a_far_value_adds_one_row_and_one_column(read):
    assert read(workbook(XFD1048576="=1/0")) == [*([*row, ""] for row in ROWS), ["", "", "="]]


def test_a_merged_patient_belongs_to_the_rows_that_are_there(read):
    assert read(merged("B2:B1048576", B3=None)) == [ROWS[0], ["a.jpg", "7"], ["b.jpg", "7"]]
    assert read(merged("B2:B3", B3=None, A4="c.jpg"))[2:] == [["b.jpg", "7"], ["c.jpg", ""]]


@pytest.mark.parametrize(
    ("cell", "changes", "text"),
    [
        ('t="str"><f>A1</f><v>p7</v>', None, "p7"),
        ('t="str"><f>A1</f><v></v>', CALCULATED, ""),
        ("><f>1-1</f><v>0</v>", CALCULATED, "0"),
    ],
)
def test_a_calculated_formula_gives_its_value(read, cell, changes, text):
    assert read(with_patient(cell, changes))[-1] == ["c.jpg", text]


def test_dates_and_shared_strings_read_as_they_are_shown(read):
    assert read(workbook(B2=datetime.date(2025, 3, 4)))[1] == ["a.jpg", "2025-03-04"]
    assert read(with_shared_string("c.jpg", 1))[-1] == ["c.jpg", ""]


def repeated(text, count):
    return pa.DictionaryArray.from_arrays(pa.repeat(0, count), [text])


NUMBERS = " ".join(map(str, range(100_000)))
COLUMNS = ["path", *map(str, range(1000))]
REFUSED = {
    "no stored value.* in B4": ("xlsx", lambda: with_patient('t="str"><f>A1</f>', CALCULATED)),
    "recalculate.* in B4": ("xlsx", lambda: with_patient("><f>A1</f><v>0</v>")),
    "the error #REF! in B2; the error #N/A in B3": ("xlsx", lambda: workbook(B2="#REF!", B3="#N/A")),
    "B21 and 80 more": ("xlsx", lambda: workbook([ROWS[0], *[["a.jpg", "=1"]] * 100])),
    "A2 has two values": ("xlsx", lambda: with_rows('<row r="2"><c r="A2"><v>1</v></c></row>')),
    "200 times their size": ("xlsx", lambda: with_rows("<row/>" * 2_000_000)),
    "10,000,000 bytes in parts": ("xlsx", lambda: with_shared_string("a" * 20_000_000, 1)),
    "1,000,000,000 characters": ("xlsx", lambda: with_shared_string(NUMBERS, 2000)),
    "100,000,000 cells": ("xlsx", lambda: workbook([*ROWS, *({column: 1} for column in range(1, 11_000))])),
    "missing or damaged .*sheet1": ("xlsx", lambda: edited({SHEET: None})),
    "missing or damaged .*index": ("xlsx", lambda: with_patient('t="s"><v>99</v>')),
    "XML in it is broken": ("xlsx", lambda: edited({"xl/styles.xml": "<a"})),
    "Strict Open XML": ("xlsx", lambda: edited({BOOK: (MAIN, "http://purl.oclc.org/ooxml/spreadsheetml/main")})),
    "damaged or cut short": ("xlsx", lambda: workbook()[:-100]),
    "not an Excel workbook": ("xlsx", lambda: zipped({"content.xml": "<a/>"})),
    "with a password": ("xlsx", lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500)),
    "not in that format, and starts b'path": ("xlsx", lambda: "path\na.jpg"),
    "it is empty": ("parquet", lambda: ""),
    r"end its name in \.xlsx": ("csv", workbook),
    r"end its name in \.parquet": ("xlsx", parquet),
    "packed with gzip": ("csv", lambda: gzip.compress(b"path")),
    "encrypted Parquet": ("parquet", lambda: b"PARE" + bytes(50) + b"PARE"),
    "damaged, encrypted or cut short": ("parquet", lambda: parquet()[:-20]),
    "CRC": ("parquet", lambda: parquet(write_page_checksum=True, compression=None).replace(b"a.jpg", b"c.jpg", 1)),
    "20,000,000 rows": ("parquet", lambda: parquet(pa.table({"path": pa.nulls(20_000_001)}))),
    "bytes once unpacked": (
        "parquet",
        lambda: parquet(pa.table({"path": repeated(NUMBERS, 2000)}), store_schema=False),
    ),
    "over 1,000 columns": ("csv", lambda: ",".join(COLUMNS)),
    "1,000 columns": ("jsonl", lambda: "\n".join(json.dumps({name: 1}) for name in COLUMNS)),
    "row 1 has a .u escape": ("jsonl", lambda: json.dumps({"path": "\ud800"})),
    "16,384 cells in its header": ("csv", lambda: "path" + "," * 20_000),
    "a line of over 1,000,000 bytes": ("csv", lambda: "path\n" + "," * 2_000_000),
    "Row 2 has too long a cell": ("csv", lambda: "path\n" + "a" * 200_000),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_table_is_refused_in_one_line(read, cause):
    suffix, make = REFUSED[cause]
    with pytest.raises(InputError, match=rf"\Am\.{suffix} cannot be read: .*{cause}.*\Z"):
        read(make(), f"m.{suffix}")


def test_a_file_past_the_limit_is_not_read():
    with pytest.raises(InputError, match="over 400,000,000 bytes"):
        read_table(File("/not/there", "1", MOST_FILE_BYTES + 1), "m.csv", is_header)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("line", [",".join(COLUMNS), json.dumps(dict.fromkeys(COLUMNS, 1))], ids=["csv", "jsonl"])
@pytest.mark.parametrize("end", ["\n", "\r"])
def test_a_long_table_with_too_many_columns_is_refused_before_it_is_decoded(read, line, end, encoding):
    data = ((line + end) * (50_000_000 // len(line))).encode(encoding)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="over 1,000 columns"):
            read(data, "m.jsonl" if line.startswith("{") else "m.csv")
        assert tracemalloc.get_traced_memory()[1] < 1.4 * len(data)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_long_table_is_read_whole_wherever_its_first_lines_end(read, end, encoding):
    note = "é" * 5000 + f"{end}ਅ"  # in UTF-16, that letter has a line feed's byte
    text = end.join(["\ufeffpath,note", *[f'a.jpg,"{note}"'] * 300])
    assert read(text.encode(encoding), "m.csv") == [["path", "note"], *[["a.jpg", note]] * 300]


@pytest.mark.parametrize(("name", "data"), [("m.txt", '"Notes" on a leg'), ("m.jsonl", "{}"), ("m.csv", "PARENT\n1")])
def test_a_table_with_no_header_has_its_own_error(read, name, data):
    with pytest.raises(NoHeader):
        read(data, name)


def test_parquet_keeps_columns_that_share_a_name_and_text_that_is_not_marked(read):
    table = pa.Table.from_arrays([pa.array([b"a.jpg"]), pa.array([1]), pa.array([["x"]])], ["path", "n", "n"])
    assert read(parquet(table), "m.parquet") == [["path", "n", "n"], ["a.jpg", "1", '["x"]']]


def test_parquet_in_delta_encoding_is_read(read):
    assert read(parquet(use_dictionary=False, column_encoding={"path": "DELTA_BYTE_ARRAY"}), "m.parquet") == ROWS


def test_no_damage_to_parquets_footer_ends_the_process(read):
    whole = parquet(store_schema=False)
    footer = int.from_bytes(whole[-8:-4], "little") + 8
    for place in range(len(whole) - footer, len(whole)):
        with suppress(InputError):
            read(whole[:place] + b"\0" + whole[place + 1 :], "m.parquet")


WHOLE = {"m.xlsx": workbook(), "m.parquet": parquet()}


@given(st.sampled_from(list(WHOLE)), st.floats(0, 1), st.binary(min_size=1, max_size=4))
def test_a_file_damaged_anywhere_is_read_or_refused(read, name, share, damage):
    place = int(share * len(WHOLE[name]))
    with suppress(InputError):
        read(WHOLE[name][:place] + damage + WHOLE[name][place + len(damage) :], name)


@given(st.sampled_from("nsbde"), st.text("0123456789.-e", max_size=5), st.integers(-1, 3), st.booleans())
def test_any_cell_is_read_or_refused(read, kind, value, style, is_formula):
    with suppress(InputError):
        read(with_patient(f't="{kind}" s="{style}">{"<f/>" * is_formula}<v>{value}</v>'))
