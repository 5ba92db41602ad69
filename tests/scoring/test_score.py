import json
import os

import numpy as np
import pandas as pd
import pytest

from cvi_batch import InputError
from cvi_batch.methods.semantic import Semantic
from tests.helpers import encode, folder_of, grades, jpeg, scores, uploads

CLASSES = ("mild", "moderate", "severe")


def test_each_photo_gets_a_label_that_agrees_with_its_probabilities(score, tmp_path):
    score(folder_of(tmp_path / "in", uploads(5)), tmp_path / "out")
    rows = list(scores(tmp_path / "out").values())
    assert [row["label"] for row in rows] == ["mild", "mild", "moderate", "severe", "severe"]
    assert [row["band"] for row in rows] == ["normal", "reticular", "varicose", "pigmentation", "ulcer"]
    for row in rows:
        p = [float(row[f"p_{name}"]) for name in CLASSES]
        assert (sum(p), CLASSES[np.argmax(p)]) == (pytest.approx(1), row["label"])
        assert sum(float(value) for name, value in row.items() if name.startswith("share_")) == pytest.approx(1)
    assert json.loads((tmp_path / "out/run.json").read_text())["processed"] == 5


def test_a_bad_photo_gets_a_row_and_never_stops_the_run(score, tmp_path):
    files = {"good.jpg": jpeg(), "empty.jpg": b"", "letter.pdf": b"%PDF-1.4", "cut.jpg": jpeg()[:9000]}
    files["wall.jpg"] = encode(np.full((700, 500, 3), 180, np.uint8))
    assert score(folder_of(tmp_path / "in", files), tmp_path / "out").complete
    rows = scores(tmp_path / "out")
    assert {image: (row["status"], row["reason"], row["label"]) for image, row in rows.items()} == {
        "good.jpg": ("scored", "", "mild"),
        "empty.jpg": ("rejected", "empty", ""),
        "letter.pdf": ("rejected", "not_an_image", ""),
        "cut.jpg": ("rejected", "damaged", ""),
        "wall.jpg": ("rejected", "no_leg", ""),
    }


def test_a_bug_on_one_photo_fails_it_and_the_next_run_tries_again(score, tmp_path, monkeypatch):
    source = folder_of(tmp_path / "in", uploads(1))
    with monkeypatch.context() as patch:
        patch.setattr(Semantic, "describe", lambda *_: 1 / 0)
        assert not score(source, tmp_path / "out").complete
    assert scores(tmp_path / "out")["leg000.jpg"]["status"] == "failed"
    assert score(source, tmp_path / "out").complete
    assert scores(tmp_path / "out")["leg000.jpg"]["status"] == "scored"


def test_scores_do_not_depend_on_the_batch_size(score, tmp_path):
    source = folder_of(tmp_path / "in", uploads(7))
    for size in (1, 3, 100):
        score(source, tmp_path / str(size), batch_size=size)
    assert grades(tmp_path / "1") == grades(tmp_path / "3") == grades(tmp_path / "100")


def test_nights_with_no_errors_only_errors_and_nothing_share_one_schema(score, tmp_path):
    for night, files in enumerate([{"x.txt": b""}, {"bad.jpg": b"?"}, uploads(1)]):
        score(folder_of(tmp_path / f"night{night}", files), tmp_path / "out")
        assert len(scores(tmp_path / "out")) == night
    history = pd.read_parquet(tmp_path / "out/parts")
    assert history.status.tolist() == ["rejected", "scored"]
    assert history.p_mild.dtype == float


def test_odd_names_each_get_their_own_row_and_stay_text(score, tmp_path):
    names = ["IMG[1].jpg", "IMG1.jpg", "jambe é 腿.JPG", "no extension", "<b>x.jpg", 'a,"b"\n.jpg', "=1+1.jpg"]
    source = folder_of(tmp_path / "in", dict.fromkeys([*names, os.fsdecode(b"\xe9.jpg")], jpeg()))
    score(source, tmp_path / "out")
    rows = scores(tmp_path / "out")
    assert set(rows) == {*names[:-1], "'=1+1.jpg", "\\xe9.jpg"}
    assert {row["status"] for row in rows.values()} == {"scored"}
    assert "<b>x" not in (tmp_path / "out/report.html").read_text()


def test_litter_is_counted_and_pipes_and_link_loops_do_not_stall_the_run(score, tmp_path):
    litter = dict.fromkeys(["__MACOSX/a.jpg", "._a.jpg", "Thumbs.db", "sub/.DS_Store", "readme.txt"], b"x")
    source = folder_of(tmp_path / "in", litter | uploads(1))
    os.mkfifo(source / "x.jpg")
    (source / "sub/loop").symlink_to(source)
    for _ in range(2):  # the output lies inside the source, and must not be taken for uploads
        run = score(source, source / "out")
        assert (run.found, run.passed_over) == (1, {"system file": 4, "note or table": 1, "pipe or device": 1})


def test_a_manifests_columns_are_carried_through(score, tmp_path):
    table = "id,path,label,patient,ward\n007,leg000.jpg,C1,NA,1e3\n7,leg001.jpg,,p2,=A1\n"
    score(folder_of(tmp_path, uploads(2) | {"m.csv": table}) / "m.csv", tmp_path / "out")
    rows = scores(tmp_path / "out")
    assert [rows["007"][name] for name in ("label", "input_label", "patient", "ward")] == ["mild", "C1", "NA", "1e3"]
    assert rows["7"]["ward"] == "'=A1"


def test_a_missing_source_or_model_writes_nothing(score, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        score(tmp_path / "absent", tmp_path / "out")
    with pytest.raises(InputError, match="cvi-semantic"):
        score(folder_of(tmp_path / "in", uploads(1)), tmp_path / "out", model="cvi-semantik")
    assert not (tmp_path / "out").exists()
