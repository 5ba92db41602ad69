import shutil

import pandas as pd
import pytest

import cvi_batch
from tests.helpers import ROOT, folder_of, jpeg, read_csv


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_scores_are_read_with_their_types_and_ids_stay_as_they_were_typed(score, tmp_path, set_clock):
    files = {"1e5.jpg": jpeg(1), "=b.jpg": jpeg(5), "c.jpg": b"?"}
    lines = "path,patient,label,age\n1e5.jpg,007,x,70\n=b.jpg,NA,=1+1,\nc.jpg,1e5,,08\n"
    set_clock("2027-01-04 02:00")
    score(folder_of(tmp_path / "in", files | {"m.csv": lines}) / "m.csv", tmp_path / "out")
    set_clock("2027-01-05 02:00")
    score(tmp_path / "in/m.csv", tmp_path / "out", model="cvi-semantic")
    before = contents(tmp_path)
    rows = cvi_batch.read_scores(tmp_path / "out").sort_values("urgency")
    assert contents(tmp_path) == before
    assert list(rows) == list(read_csv(tmp_path / "out/scores.csv")[0])
    assert rows.set_index("image").patient.to_dict() == {"1e5.jpg": "007", "=b.jpg": "NA", "c.jpg": "1e5"}
    assert (rows.input_label.iloc[0], set(rows.age)) == ("=1+1", {"70", "", "08"})
    assert (rows.p_severe.dtype, rows.p_severe.isna().sum()) == (float, 1)
    assert set(rows.first_seen) == {pd.Timestamp("2027-01-04")}


def test_format_1_is_read_as_it_lies_and_another_folder_is_refused(tmp_path):
    old = shutil.copytree(ROOT / "tests/released/v1/scores", tmp_path / "old")
    before = contents(old)
    assert cvi_batch.read_scores(old).sort_values("urgency").urgency.tolist() == ["ulcer", "retake", "mild"]
    assert contents(old) == before
    with pytest.raises(cvi_batch.InputError, match="has no scores"):
        cvi_batch.read_scores(tmp_path)
