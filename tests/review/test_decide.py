"""Decisions from a table, and that none is ever lost."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import patch

import openpyxl
import pyarrow.parquet as pq
import pytest

import cvi_batch
from cvi_batch.review import decisions
from cvi_batch.scoring import chain
from tests.helpers import cli, command, everything_in, folder_of, read_csv
from tests.review.clinic import PATTERN, add_run, decide, legs, new, open_legs, photo, photos

ALL = {"007 left": "ulcer", "007 right": "mild", "Zoë": "moderate", "'=1+1": "severe"}


@pytest.fixture
def out(tmp_path):
    rows = [("a", "007", "left", 1, "ulcer"), ("b", "007", "left", 5, "mild"), ("c", "007", "R", 1, "mild")]
    add_run(tmp_path / "out", [*rows, ("d", "Zoë", "", 1, "moderate"), ("=e", "=1+1", "", 1, "severe")])
    return tmp_path / "out"


def test_a_decision_stands_beside_the_models_grade_and_can_be_undone(out):
    table = folder_of(out.parent, {"t.csv": 'Patient ID;Side;Done;Grade;Notes;By\n007;Lt;x;C4a;"=cmd|x\nRang";Jo\n'})
    assert command("decide", out, table / "t.csv").returncode == 0
    row = legs(out)["007 left"]
    assert [row[name] for name in ("open", "urgency", "label", "decision")] == ["false", "mild", "mild", "done"]
    assert [row[f"decided_{name}"] for name in ("label", "note", "by")] == ["severe", "'=cmd|x\nRang", "Jo"]
    decide(out, "patient,side,done\n007,left,no\n")
    assert open_legs(out) == ALL
    history = [(row["image"], row["model_label"], row["decision"]) for row in read_csv(out / "decisions.csv")]
    assert history == [("a", "severe", "done"), ("b", "mild", "reopened")]


def test_a_table_closes_no_photo_that_came_after_it_was_saved(out, caplog):
    table = folder_of(out.parent, {"t.csv": "patient,side,done\n007,right,yes\nZoë,,yes\n"}) / "t.csv"
    time.sleep(0.02)  # a file's time is only as fine as the kernel's tick
    add_run(out, [("f", "007", "right", 9, "ulcer")])
    cvi_batch.decide(out, table)
    assert open_legs(out) == {"007 left": "ulcer", "007 right": "ulcer", "'=1+1": "severe"}
    assert "Legs left open: 1." in caplog.text
    table.touch()
    cvi_batch.decide(out, table)
    assert "007 right" not in open_legs(out)


def test_a_folder_that_was_copied_after_the_table_was_saved_takes_its_decisions(out):
    table = folder_of(out.parent, {"t.csv": "patient,side,done\nZoë,,yes\n"}) / "t.csv"
    os.utime(table, (1e9, 1e9))
    cvi_batch.decide(out, table)
    assert "Zoë" not in open_legs(out)


def test_an_image_closes_only_its_visit_and_a_date_no_later_one(out):
    decide(out, "image,done\nb,yes\n'=e,yes\n")
    assert open_legs(out) == {"007 left": "ulcer", "007 right": "mild", "Zoë": "moderate"}
    decide(out, "image,done\nb,no\n")
    decide(out, "patient,side,taken,done\n007,left,5 Jan 2027,yes\nZOE\u0308,,,yes\n")
    assert open_legs(out) == {"007 left": "mild", "007 right": "mild"}


def test_a_persons_grade_raises_an_urgency_and_never_lowers_one(out):
    decide(out, "patient,side,label\n007,left,mild\n007,right,C6\n")
    assert open_legs(out) == ALL | {"007 right": "ulcer"}


def test_our_own_list_with_a_column_added_is_a_table_of_decisions(out):
    book, rows = openpyxl.Workbook(), read_csv(out / "legs.csv")
    book.active.append([*rows[0], "done"])
    for row in rows:
        book.active.append([*row.values(), row["urgency"] in ("ulcer", "severe")])
    book.save(out.parent / "worked.xlsx")
    cvi_batch.decide(out, out.parent / "worked.xlsx")
    assert open_legs(out) == {"007 right": "mild", "Zoë": "moderate"}
    assert [(row["decision"], row["label"]) for row in read_csv(out / "decisions.csv")] == [("done", "")] * 2


def test_a_table_with_faults_names_them_all_and_records_nothing(out):
    rows = [
        "Zoë,,,yes,",
        "7,left,,yes,",
        "007,,,yes,",
        "007,left,,perhaps,",
        "007,left,,,bad",
        ",,z,yes,",
        "Zoë,,a,yes,",
    ]
    done = cli(
        "decide", out, folder_of(out.parent, {"t.csv": "\n".join(["patient,side,image,done,label", *rows])}) / "t.csv"
    )
    causes = [
        "no patient '7'",
        "'left' and 'right'",
        "neither yes nor no",
        "'bad' is none",
        "no image 'z'",
        "of that leg",
    ]
    lines = done.stderr.splitlines()[1:]
    assert [
        f"row {n}:" in line and cause in line for n, line, cause in zip(range(3, 9), lines, causes, strict=False)
    ] == [True] * 6
    assert (done.exit_code, open_legs(out)) == (2, ALL)
    with pytest.raises(cvi_batch.InputError, match="the opposite"):
        decide(out, "patient,done\nZoë,yes\nZOË,no\n")
    with pytest.raises(cvi_batch.InputError, match="decides nothing"):
        decide(out, "patient,side\n007,left\n")
    with pytest.raises(cvi_batch.InputError, match="no folder of scores"):
        cvi_batch.decide(out.parent / "elsewhere", out.parent / "t.csv")


def test_several_people_at_once_lose_nothing(out):
    tables = {f"{n}.csv": f"patient,note\nZoë,note {n}\n" for n in range(6)}
    folder_of(out.parent, tables)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: cvi_batch.decide(out, out.parent / name), tables))
    rows = read_csv(out / "decisions.csv")
    assert ([row["number"] for row in rows], len({row["note"] for row in rows})) == (list("123456"), 6)


def test_a_decision_that_is_taken_during_a_run_holds_and_closes_nothing_of_that_run(score, tmp_path):
    source, out = (
        folder_of(tmp_path / "in", photos({"A/2027-01-03/L.jpg": "ulcer", "B/2027-01-03/L.jpg": "mild"})),
        tmp_path / "out",
    )
    score(source, out, pattern=PATTERN)
    write = chain.Results.write_part

    def write_and_decide(*arguments):
        write(*arguments)
        decide(out, "patient,done\nA,yes\nB,yes\n")

    with patch.object(chain.Results, "write_part", write_and_decide):
        score(folder_of(source, photos({"B/2027-01-03/left 2.jpg": "severe"})), out, pattern=PATTERN)
    assert open_legs(out) == {"B left": "severe"}


def test_packing_loses_nothing_wherever_it_is_cut_short(out, monkeypatch):
    monkeypatch.setattr(decisions, "MOST_LOOSE", 2)
    for n in range(3):
        decide(out, f"patient,done,note\nZoë,{n % 2 == 0},note {n}\n")
    before, kept = read_csv(out / "decisions.csv"), decisions.Decisions(str(out))
    with patch("cvi_batch.storage.files.remove", side_effect=OSError), suppress(OSError):
        kept.pack()
    for files_left in (4, 1):
        decide(out, "patient,done\nZoë,\n")
        assert (read_csv(out / "decisions.csv"), len(list(out.glob("decisions/0*")))) == (before, files_left)
        kept.pack()


def test_a_damaged_file_of_decisions_is_a_problem_and_is_kept(score, tmp_path):
    source, out = folder_of(tmp_path / "in", photos({"a.jpg": "ulcer"})), tmp_path / "out"
    score(source, out)
    decide(out, "image,done\na.jpg,yes\n")
    (file,) = out.glob("decisions/0*")
    whole = file.read_bytes()
    file.write_bytes(whole[:100])
    assert "Restore it" in score(source, out).problems[0]
    assert open_legs(out) == {"a.jpg": "ulcer"}
    file.write_bytes(whole)
    assert (score(source, out).complete, open_legs(out)) == (True, {})


@pytest.mark.parametrize("files_written", [None, 1, 2, 3, 4, 5, 6, 8])
def test_forget_removes_all_that_came_of_a_patient_and_their_return_is_announced(files_written, score, tmp_path):
    sent = photos(
        {"Quixote/2027-01-03/L.jpg": "ulcer", "Quixote/2027-01-04/L.jpg": "retake", "B/2027-01-03/L.jpg": "mild"}
    )
    source, out = folder_of(tmp_path / "in", sent), tmp_path / "out"
    first = score(source, out, pattern=PATTERN)
    decide(out, "patient,done,note\nQuixote,yes,windmills\nB,yes,stays\n")
    if files_written:
        with (
            patch("os.fsync", side_effect=[None] * files_written + [OSError] * 99),
            pytest.raises(cvi_batch.Unavailable),
        ):
            cvi_batch.forget(out, patient="quixote")
    cvi_batch.forget(out, patient="quixote")
    text = everything_in(out).lower()
    assert ("quixote" in text, "windmills" in text, legs(out)["B left"]["decided_note"]) == (False, False, "stays")
    assert [row["patient"] for row in read_csv(out / f"runs/{first.run_id}.csv")] == ["B"]
    assert sum(len(pq.read_table(path)) for path in out.glob("pictures/*")) == 1

    os.utime(source / "Quixote/2027-01-03/L.jpg", (0, 0))
    folder_of(source, {"Quixote/2027-01-09/L.jpg": photo("ulcer", 2)})
    back = score(source, out, pattern=PATTERN)
    assert (back.from_forgotten_patients, new(back), "--undo" in back.warnings[0]) == (1, {}, True)
    assert "whose records were erased" in (out / "report.html").read_text()
    assert "quixote" not in everything_in(out).lower()
    assert score(source.rename(tmp_path / "moved"), out, pattern=PATTERN).from_forgotten_patients == 0
