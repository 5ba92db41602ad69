"""A folder of scores as a source of labelled photos."""

import json

import pytest

import cvi_batch
from cvi_batch import InputError
from tests.helpers import everything_in, folder_of, jpeg, read_csv, tarred, zipped
from tests.review.clinic import decide


@pytest.fixture
def out(score, tmp_path):
    """Seven patients, from a folder, a zip within it, and a tar at another site that uses one of the same names."""
    north = {f"{name}/left.jpg": jpeg(band) for name, band in (("007", 1), ("bo", 2), ("cy", 3), ("di", 4), ("ed", 5))}
    north["fay/batch.zip"] = zipped({"left.jpg": jpeg(3, 905)})
    score(folder_of(tmp_path / "north", north), tmp_path / "out", site="north", pattern="{patient}/**/*")
    folder_of(tmp_path, {"south.tar.gz": tarred({"bo/left.jpg": jpeg(5, 905)}, "gz")})
    score(tmp_path / "south.tar.gz", tmp_path / "out", site="south", pattern="{patient}/**/*")
    return tmp_path / "out"


GRADES = "site,patient,label,done\n" + "\n".join(
    ["north,007,mild,", "north,bo,severe,", "north,cy,,yes", "north,di,severe,", "north,fay,C2,yes", "south,bo,ulcer,"]
)


def test_the_latest_grade_labels_the_very_photo_that_was_graded(out, model, tmp_path):
    decide(out, GRADES)
    decide(out, "site,patient,label\nnorth,bo,moderate")
    folder_of(tmp_path / "north", {"di/left.jpg": jpeg(1, 905)})
    metrics = cvi_batch.evaluate(out, tmp_path / "e", model=model, scheduler="sync")
    assert [(row["image"], row["patient"], row["truth"]) for row in read_csv(tmp_path / "e/predictions.csv")] == [
        ("007/left.jpg", "007", "mild"),
        ("bo/left.jpg", "bo", "moderate"),
        ("bo/left.jpg#2", "bo", "severe"),
        ("fay/batch.zip/left.jpg", "fay", "moderate"),
    ]
    assert (metrics["patients"], metrics["accuracy"]) == (4, 0.75)
    assert metrics["left_out"] == {"graded, but the original has gone or changed": 1}
    assert "NO RANDOM SAMPLE" in (tmp_path / "e/report.html").read_text()


def test_a_job_goes_from_decisions_to_a_model_and_its_store_follows_later_decisions(out, model, tmp_path, caplog):
    decide(out, GRADES)
    steps = {
        "extract": {"source": "out", "store": "s", "base": str(model)},
        "evaluate": {"source": "out", "out": "e", "model": str(model)},
        "train": {"out": "taught", "base": str(model)},
    }
    lines = [f"{step}.{key} = {json.dumps(value)}" for step, keys in steps.items() for key, value in keys.items()]
    job = folder_of(tmp_path, {"job.toml": "\n".join(lines)}) / "job.toml"
    done = cvi_batch.run(job, scheduler="sync")
    assert (done["extract"].by_label, done["extract"].complete) == ({"mild": 1, "moderate": 1, "severe": 3}, True)
    assert (done["evaluate"]["images"], done["train"].figures["finding"]) == (5, "too_little_data")
    assert "NO RANDOM SAMPLE" in caplog.text

    decide(out, "site,patient,label\nnorth,ed,severe")
    cvi_batch.forget([out, tmp_path / "s"], patient="fay")
    assert cvi_batch.run(job, scheduler="sync")["extract"].by_label == {"mild": 1, "severe": 4}
    assert "fay" not in everything_in(tmp_path / "s")


def test_with_no_grade_or_no_original_it_says_which(out, model, tmp_path):
    for decisions in ("", "site,patient,done\nnorth,cy,yes"):
        assert not decisions or decide(out, decisions)
        with pytest.raises(InputError, match="nobody has graded"):
            cvi_batch.extract(out, tmp_path / "s", base=model)
    decide(out, "site,patient,label\nsouth,bo,mild")
    (tmp_path / "south.tar.gz").unlink()
    with pytest.raises(InputError, match=r"All 1 graded photos .* gone"):
        cvi_batch.evaluate(out, tmp_path / "e", model=model)
