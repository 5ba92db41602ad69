"""What becomes of the entries of a format-1 folder."""

import json
import shutil
from hashlib import sha256

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cvi_batch.storage.hashes import photo_key
from tests.helpers import ROOT, folder_of, read_csv
from tests.review.clinic import decide, legs, new, open_legs, photo

RELEASED = ROOT / "tests/released/v1/scores"
SENT = {  # by night: each patient's photo
    "20260201": {"year": "ulcer", "spider": "spider", "missed": "severe"},
    "20261220": {"month": "ulcer"},
    "20261228": {"week": "ulcer"},
    "20000101": {"clock": "mild"},
    "20270102": {"last": "mild", "year": "mild"},
}


@pytest.fixture
def out(tmp_path):
    """A year of nights, with the rows and the header that the release wrote."""
    released = pq.read_table(RELEASED / "current.parquet")
    mild, ulcer = (next(row for row in released.to_pylist() if row["label"] == label) for label in ("mild", "severe"))
    (tmp_path / "out/parts").mkdir(parents=True)
    source, every_row, manifest = tmp_path / "m.csv", [], "path,patient\n"
    for number, (day, sent) in enumerate(SENT.items(), 1):
        run_id, rows = f"{number:06d}-{day}T120000Z", []
        for patient, kind in sent.items():
            image, data = f"{patient}{day}.jpg", photo(kind, patient + day)
            folder_of(tmp_path, {image: data})
            manifest += f"{image},{patient}\n"
            rows.append(
                (ulcer if kind == "ulcer" else mild)
                | {"source": str(source), "image": image, "key": photo_key(str(source), image), "run_id": run_id}
                | {"sha256": sha256(data).hexdigest(), "inputs": json.dumps({"path": image, "patient": patient})}
            )
        pq.write_table(pa.Table.from_pylist(rows, released.schema), tmp_path / f"out/parts/{run_id}.0000000.parquet")
        every_row += rows
    about = json.dumps({"last_part": f"{run_id}.0000000.parquet", "inputs": ["path", "patient"]})
    schema = released.schema.with_metadata({"format_version": "1", "about": about})
    pq.write_table(pa.Table.from_pylist(every_row, schema), tmp_path / "out/current.parquet")
    run = json.loads((RELEASED / "run.json").read_text()) | {"run_id": run_id}
    return folder_of(tmp_path, {"m.csv": manifest, "out/run.json": json.dumps(run)}) / "out"


@pytest.mark.parametrize("today", ["2027-01-03", "2027-06-01"])
def test_its_last_week_stays_open_and_older_visits_are_closed(out, today, set_clock):
    set_clock(today)
    decide(out, "patient,done\nlast,\n")
    assert open_legs(out) == {"week": "ulcer", "clock": "mild", "last": "mild", "year": "mild"}
    assert (len(legs(out)), legs(out)["year"]["change"], legs(out)["month"]["decided_by"]) == (7, "better", "upgrade")
    decide(out, "patient,done\nmonth,no\n")
    shutil.rmtree(out / "worklist")
    decide(out, "patient,done\nweek,yes\n")
    assert open_legs(out) == {"month": "ulcer", "clock": "mild", "last": "mild", "year": "mild"}


def test_its_first_night_has_nothing_new_and_reopens_only_what_a_new_model_finds_severe(
    out, score, stricter_model, set_clock
):
    set_clock("2027-01-03")
    run = score(out.parent / "m.csv", out, model=stricter_model)
    assert (run.processed, new(run), run.complete) == (8, {}, True)
    assert open_legs(out) == {"week": "ulcer", "clock": "mild", "last": "mild", "year": "mild", "missed": "severe"}
    assert {row["first_seen"].replace("-", "") for row in read_csv(out / "scores.csv")} == set(SENT)


def test_the_released_folder_keeps_its_pictures(tmp_path):
    out = shutil.copytree(RELEASED, tmp_path / "out")
    decide(out, "image,note\nsevere.jpg,seen\n")
    assert open_legs(out) == {"severe.jpg": "ulcer", "bad.jpg": "retake", "mild.jpg": "mild"}
    assert (out / "report.html").read_text().count("data:image/jpeg") == 4
