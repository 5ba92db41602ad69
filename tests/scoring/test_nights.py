"""What one night leaves for the next."""

import os

import pandas as pd
import pytest

import cvi_batch
from cvi_batch import InputError
from cvi_batch.storage import files
from tests.helpers import QUICK, folder_of, grades, jpeg, read_csv, scores, uploads


def test_only_new_and_replaced_photos_are_read_and_a_removed_one_keeps_its_row(score, tmp_path):
    source = folder_of(tmp_path / "in", uploads(3))
    score(source, tmp_path / "out")
    folder_of(source, {"leg000.jpg": jpeg(5), "late.jpg": jpeg(3)})
    os.utime(source / "late.jpg", (0, 0))
    (source / "leg001.jpg").unlink()
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}
    assert score(source, tmp_path / "out", dry_run=True).processed == 2
    assert before == {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}
    run = score(source, tmp_path / "out")
    assert (run.found, run.processed) == (3, 2)
    assert [sum(counts.values()) for counts in (run.by_status, run.by_reason, run.by_label)] == [3, 3, 3]
    assert {image: row["label"] for image, row in scores(tmp_path / "out").items()} == {
        "leg000.jpg": "severe", "leg001.jpg": "mild", "leg002.jpg": "moderate", "late.jpg": "moderate"
    }  # fmt: skip


def test_files_unreadable_tonight_or_half_uploaded_are_scored_tomorrow(score, tmp_path, monkeypatch):
    source, read = folder_of(tmp_path / "in", uploads(3) | {"half.jpg": jpeg()[:8000]}), files.read

    def flaky(url):
        if "leg00" in url:
            raise PermissionError(13, "Permission denied")
        return read(url)

    with monkeypatch.context() as patch:
        patch.setattr(files, "read", flaky)
        assert score(source, tmp_path / "out").by_status == {"failed": 3, "rejected": 1}
    assert score(folder_of(source, {"half.jpg": jpeg()}), tmp_path / "out").by_status == {"scored": 4}


def test_a_new_model_scores_again_and_keeps_the_history(score, store, tmp_path):
    source = folder_of(tmp_path / "in", uploads(2))
    score(source, tmp_path / "out")
    other = cvi_batch.train(store, tmp_path / "m", settings=QUICK | {"scales": 50})
    assert score(source, tmp_path / "out", model=tmp_path / "m").processed == 2
    assert {row["model_id"] for row in grades(tmp_path / "out").values()} == {other.model_id}
    assert pd.read_parquet(tmp_path / "out/parts").groupby("model_id").size().tolist() == [2, 2]


def test_several_sources_feed_one_output_and_a_missing_one_is_an_error(model, tmp_path):
    steps = "".join(f"[[score]]\nsource = '{name}'\nout = 'out'\nmodel = '{model}'\n" for name in ("a", "gone", "b"))
    folder_of(tmp_path, {"a/x.jpg": jpeg(5), "b/x.jpg": jpeg(1), "job.toml": steps})
    with pytest.raises(InputError, match="gone does not exist"):
        cvi_batch.run(tmp_path / "job.toml", scheduler="sync")
    assert [row["label"] for row in read_csv(tmp_path / "out/scores.csv")] == ["severe", "mild"]
    assert (tmp_path / "out/report.html").read_text().count("<article") == 2
