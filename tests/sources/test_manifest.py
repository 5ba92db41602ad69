import csv
import io
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cvi_batch import InputError
from cvi_batch.sources.entries import Source
from cvi_batch.sources.labels import LabelColumns
from cvi_batch.sources.listing import list_labelled
from tests.helpers import folder_of

HEADER = ["id", "path", "label", "patient"]
ROWS = [
    ["007", "in/é.jpg", "mild", "Zoë"],
    ["7", "in/b, c.jpg", "moderate", "NA"],
    ["NA", "in/d.jpg", "severe", "1e3"],
    ["1e3", "in/e.jpg", "severe", "007"],
]


@pytest.fixture
def read(tmp_path):
    folder_of(tmp_path, {row[1]: b"" for row in ROWS})

    def read(data, name="m.csv", **columns):
        source = Source(str(folder_of(tmp_path, {name: data}) / name))
        items = list_labelled(source, LabelColumns(**columns))[1].items
        paths = [item.file.url.removeprefix(f"{tmp_path}/") for item in items]
        patients = [dict(item.columns).get("patient", "") for item in items]
        return [[item.image, path, item.label, who] for item, path, who in zip(items, paths, patients, strict=True)]

    return read


@given(st.data())
def test_a_table_saved_in_any_usual_way_reads_as_the_clean_one(read, chosen):
    def pick(*options):
        return chosen.draw(st.sampled_from(options))

    separator, slash, order = pick(",", ";", "\t"), pick("/", "\\"), chosen.draw(st.permutations(range(4)))
    grade = {
        "mild": pick(" Mild ", "C1", "c0"),
        "moderate": pick("MODERATE", "C2"),
        "severe": pick(" Severe ", "C4a", "C6"),
    }
    table = [[pick(name, name.title(), f" {name.upper()} ") for name in HEADER]]
    table += [[a, pick("", f".{slash}") + b.replace("/", slash), grade[c], d] for a, b, c, d in ROWS]
    spare = separator * pick(0, 2)
    lines = [
        separator.join(f'"{row[k]}"' if separator in row[k] or pick(0, 1) else row[k] for k in order) + spare
        for row in table
    ]
    lines.insert(3, pick("", separator * 3))
    lines[:0] = pick([], ["Uploads, week 3", ""], [f"sep={separator}"])
    text = pick("\n", "\r\n", "\r").join([*lines, *pick([], [""], ["", ""])])
    assert read(text.encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))) == ROWS


TYPED = st.text(st.characters(categories=("L", "N", "P", "S"), include_characters=' ,;"\n'), min_size=1).map(str.strip)


@example(["0\u0370"], ",")  # its UTF-8 looks more like text in Windows-1252
@given(st.lists(TYPED, min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_patient_id_comes_back_as_it_was_typed(read, patients, separator):
    rows = [["path", "patient"], *([row[1], patient] for row, patient in zip(ROWS, patients, strict=False))]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    assert [row[3] for row in read(text.getvalue())] == patients


@given(st.binary(max_size=200) | st.text('path,;"\n\r in/d.jpg').map(str.encode), st.sampled_from(["csv", "jsonl"]))
def test_any_bytes_give_a_listing_or_an_error_that_names_the_table(read, data, suffix):
    try:
        assert all(row[1] in [known[1] for known in ROWS] for row in read(data, f"m.{suffix}"))
    except InputError as error:
        assert f"m.{suffix}" in str(error) or "quotation mark" in str(error)


def test_json_lines_and_parquet_read_the_same(read):
    assert read("\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS), "m.jsonl") == ROWS
    assert read(pd.DataFrame(ROWS, columns=HEADER).to_parquet(), "m.parquet") == ROWS
    assert read('{"path": "in/d.jpg", "id": 1e3, "patient": 12345678901234567890}', "m.jsonl")[0][::3] == [
        "1e3",
        "12345678901234567890",
    ]


def test_a_workbook_reads_as_it_is_shown(read):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["Uploads"],
        [],
        ["ID", "Path", "Severity", "Patient ID"],
        [7, "in/d.jpg", "C5", 12.0],
        [7.0, "in/e.jpg", "mild"],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    sheet.merge_cells("D4:D5")
    book.save(file := io.BytesIO())
    assert read(file.getvalue(), "m.xlsx") == [["007", "in/d.jpg", "severe", "12"], ["7", "in/e.jpg", "mild", "12"]]


def test_all_problems_are_listed_with_their_rows(read):
    table = "Title\npath,label\nin/d.jpg,mild\nin/d.jpg,mild\n,mild\nin/e.jpg,sevre\n"
    table += "in/x.jpg,mild\nin/b, c.jpg,mild\nC:\\a.jpg,mild"
    with pytest.raises(InputError) as caught:
        read(table)
    expected = ["already in row 3", "path is empty", "'sevre'", "no file 'in/x.jpg'", "3 cells", "Windows drive"]
    for number, (line, words) in enumerate(zip(str(caught.value).splitlines()[1:], expected, strict=True), 4):
        assert f"row {number}:" in line
        assert words in line


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("photo,label\nin/d.jpg,mild", "no header row with a 'path'"),
        ("path,label,Label\nin/d.jpg,mild,severe", "could be 'label'"),
        ('path,note\nin/d.jpg,"5 cm\nin/e.jpg,x\n', "Row 2 .* quotation mark"),
        ("", "no header row"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(read, table, cause):
    with pytest.raises(InputError, match=cause):
        read(table)


def test_labels_can_be_flags_or_a_hierarchy(read):
    table = "path,b,A,organ\nin/d.jpg,1,TRUE,ear/nose\nin/e.jpg,0,0,eye\nin/é.jpg,,,\n"
    assert [row[2] for row in read(table, flags=("a", "b"))] == ["a+b", "none", ""]
    assert [row[2] for row in read(table, hierarchy=("organ", "b"))] == ["ear-nose/1", "eye/0", ""]
