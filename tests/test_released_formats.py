"""A store, a model and a folder of scores of each format version, made from drawn legs. Never make them again:
every later release has to open these very files."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cvi_batch
from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.threads import one_numpy_thread
from cvi_batch.storage import results, store, tensors
from tests.helpers import encode, folder_of, jpeg, leg, read_csv, scores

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
    assert [{name: row[name] for name in before[0]} for row in kept] == before
    urgencies = {"bad.jpg": "retake", "mild.jpg": "mild", "severe.jpg": "ulcer"}
    assert {row["image"]: row["urgency"] for row in kept} == urgencies
    assert list(pd.read_parquet(old / "scores/parts").urgency) == [*urgencies.values(), "ulcer"]
    same = next(row for row in before if row["image"] == "severe.jpg")
    assert (new["model_id"], float(new["p_severe"])) == (
        same["model_id"],
        pytest.approx(float(same["p_severe"]), abs=0.02),
    )


def test_old_scores_can_be_read_and_forgotten_from(old):
    assert (
        cvi_batch.inspect(old / "scores")["format_version"]
        == json.loads((old / "scores/run.json").read_text())["format_version"]
    )
    assert cvi_batch.forget(old / "scores", image="mild.jpg") == 1
    assert {image: row["urgency"] for image, row in scores(old / "scores").items()} == {
        "bad.jpg": "retake",
        "severe.jpg": "ulcer",
    }


def test_a_migration_that_was_cut_short_is_finished_by_the_next_run(tmp_path, monkeypatch):
    folder = results.Results(str(shutil.copytree(RELEASED / "v1/scores", tmp_path / "scores")))
    rewrite = results._rewrite
    with monkeypatch.context() as dying, pytest.raises(SystemExit):
        dying.setattr(results, "_rewrite", lambda url, change: sys.exit(rewrite(url, change)))
        folder.recover()
    assert folder.format_version() == 1
    folder.recover()
    assert list(pd.read_parquet(folder.snapshot).urgency) == list(pd.read_parquet(f"{folder.url}/parts").urgency)


def test_an_old_deep_model_grades_as_it_did(backbone, old, tmp_path):
    source = folder_of(tmp_path / "in", {f"{band}.png": encode(leg(band).pixels, "PNG") for band in range(1, 6)})
    cvi_batch.score(source, tmp_path / "out", model=old / "deep/model.safetensors", scheduler="sync")
    for then, now in zip(read_csv(old / "deep/scores.csv"), scores(tmp_path / "out").values(), strict=True):
        for name in ("image", "model_id", "status", "reason", "label"):
            assert now[name] == then[name]
        for name in ("p_mild", "p_moderate", "p_severe"):
            assert float(now[name]) == pytest.approx(float(then[name]), abs=0.1)


def test_an_old_deep_store_describes_as_it_did_takes_more_photos_and_trains(backbone, tmp_path):
    path, source = shutil.copytree(RELEASED / "v1/deep/store.zarr", tmp_path / "store"), tmp_path / "drawn"
    about = json.loads((path / "zarr.json").read_text())
    about["attributes"]["source"] = str(source)
    (path / "zarr.json").write_text(json.dumps(about))
    cvi_batch.draw(source, per_band=3)

    opened = store.Store(str(path))
    method = opened.method.using(opened.encoder())
    ((then, _),) = opened.read(np.array([9]), (28,))
    with one_numpy_thread():
        now = method.describe(decode((source / opened.table["image"][9]).read_bytes(), method.side))
    # They are the same to the last bit on the processor that made the store. Another leg differs by 0.09.
    assert np.abs(method.embed(now) - method.embed(then)).mean() < 0.05

    summary = cvi_batch.extract(source, path, settings={"scales": 28, "views": 0, "blocks": 2}, scheduler="sync")
    assert summary.by_status == {"described": 15}
    model = cvi_batch.train(path, tmp_path / "model")
    assert (model.format_version, model.grade(Photo(leg(5).pixels))[1].probabilities.argmax()) == (2, 2)
