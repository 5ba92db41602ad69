"""A store, a model and a folder of scores of each format version, made from drawn legs. Never make them again:
every later release has to open these very files."""

import shutil
from pathlib import Path

import pytest

import cvi_batch
from cvi_batch.storage import results, store, tensors
from tests.helpers import folder_of, jpeg, read_csv

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(params=sorted(RELEASED.iterdir()), ids=lambda path: path.name)
def old(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "old")


def test_each_current_format_has_its_fixture():
    assert all((RELEASED / f"v{module.FORMAT_VERSION}").is_dir() for module in (results, store, tensors))


def test_an_old_store_trains(old, tmp_path):
    assert cvi_batch.inspect(old / "store.zarr")["by_label"] == {"mild": 6, "moderate": 3, "severe": 6}
    assert cvi_batch.train(old / "store.zarr", tmp_path / "m").trained_on["images"] == 15


def test_an_old_model_grades_as_it_did_and_old_scores_take_new_rows(old, tmp_path):
    before = read_csv(old / "scores/scores.csv")
    source = folder_of(tmp_path / "in", {"severe.jpg": jpeg(5)})
    cvi_batch.score(source, old / "scores", model=old / "model.safetensors", scheduler="sync")
    *kept, new = read_csv(old / "scores/scores.csv")
    assert (len(kept), kept) == (3, before)
    same = next(row for row in before if row["image"] == "severe.jpg")
    assert (new["model_id"], float(new["p_severe"])) == (
        same["model_id"],
        pytest.approx(float(same["p_severe"]), abs=0.02),
    )
