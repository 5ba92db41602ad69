"""A store, a model and a folder of scores of each format version, made from drawn legs. Never make them again:
every later release has to open these very files."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray

import cvi_batch
from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.threads import one_thread_for_a_photo
from cvi_batch.methods import METHODS, make_method
from cvi_batch.storage import parquet, results, store, tensors, upkeep
from cvi_batch.storage.model import load_model
from tests.helpers import ROOT, encode, everything_in, folder_of, jpeg, labels, leg, read_csv, scores
from tests.released import make

RELEASED = ROOT / "tests/released"
VERSIONS = sorted(path.name for path in RELEASED.glob("v*"))


@pytest.fixture(params=VERSIONS)
def old(request, tmp_path):
    return shutil.copytree(RELEASED / request.param, tmp_path / "old", ignore=shutil.ignore_patterns("methods"))


@pytest.fixture(params=METHODS)
def method(request):
    if request.param in ("deep-semantic", "subspace"):
        request.getfixturevalue("backbone")
    return request.param


def unpacked(version, method, tmp_path):
    make.put_sources_in_memory()
    shutil.unpack_archive(RELEASED / f"{version}/methods/{method}.zip", tmp_path / version)
    return tmp_path / version


def shape_of(folder):
    """All that a format fixes: versions, names and types."""
    header, arrays = tensors.unpack((folder / "model").read_bytes(), "model")
    data = xarray.open_zarr(folder / "store", consolidated=False)
    rows = pq.read_schema(folder / "scores/current.parquet")
    return {
        "model": (header["format_version"], set(header), {name: array.dtype for name, array in arrays.items()}),
        "store": (
            data.attrs["format_version"],
            set(data.attrs),
            {name: (v.dims, v.dtype) for name, v in data.variables.items()},
        ),
        "scores": (rows.metadata[b"format_version"], rows.names, rows.types),
    }


def test_what_is_written_today_has_the_format_of_the_newest_fixture(method, tmp_path):
    newest = unpacked(VERSIONS[-1], method, tmp_path)
    assert shape_of(make.outputs(method, tmp_path / "today")) == shape_of(newest)


@pytest.mark.parametrize("version", VERSIONS)
def test_each_methods_store_opens_whole_needs_no_new_extraction_and_trains(version, method, tmp_path):
    path = unpacked(version, method, tmp_path) / "store"
    as_written, opened = xarray.open_zarr(path, consolidated=False), cvi_batch.open_store(path)
    for name, variable in as_written.variables.items():
        np.testing.assert_array_equal(opened[name].values, variable.values.astype(opened[name].dtype), name)
    assert make.extract(method, path).processed == 0
    assert cvi_batch.train(path, tmp_path / "model").trained_on["images"] == 15


@pytest.mark.parametrize("version", VERSIONS)
def test_scoring_carries_on_with_each_method_and_what_was_forgotten_stays_so(version, method, tmp_path):
    folder = unpacked(version, method, tmp_path)
    before = scores(folder / "scores")
    assert set(before) == {"kept.jpg"}
    run = make.score(folder)
    assert (run.processed, run.passed_over) == (0, {"forgotten": 2})

    make.upload(
        {"again.jpg": ("Cy", "kept.jpg"), "renamed.jpg": ("Di", "unwanted.jpg"), "new.jpg": (make.ZOE, "kept.jpg")}
    )
    assert make.score(folder).passed_over == {"forgotten": 4}
    after = scores(folder / "scores")
    assert set(after) == {"kept.jpg", "again.jpg"}
    assert after["kept.jpg"].items() >= before["kept.jpg"].items()
    assert after["again.jpg"]["label"] == before["kept.jpg"]["label"]
    assert float(after["again.jpg"]["p_severe"]) == pytest.approx(float(before["kept.jpg"]["p_severe"]), abs=0.1)

    cvi_batch.forget(folder / "scores", patient=make.ZOE, undo=True)
    assert make.score(folder).processed == 2


@pytest.mark.parametrize(
    ("name", "fixed"),
    [
        ("subspace", {"unlabelled": "instead", "invariant": False, "leaf": 8}),
        ("symbolic", {"linkage": "single", "smoothing": 0, "neighbours": 1}),
    ],
)
def test_a_store_of_format_1_trains_with_what_was_then_fixed_unless_told_otherwise(name, fixed, tmp_path):
    path = unpacked("v1", name, tmp_path) / "store"
    assert cvi_batch.train(path, tmp_path / "then").method.model_dump(include=set(fixed)) == fixed
    today = make_method(name).model_dump(include=set(fixed))
    assert cvi_batch.train(path, tmp_path / "now", settings=today).method.model_dump(include=set(fixed)) == today


def test_a_fisher_store_and_model_of_format_1_keep_their_detectors_threshold(tmp_path):
    folder = unpacked("v1", "fisher", tmp_path)
    assert not store.Store(str(folder / "store")).method.faint_points
    assert not load_model(folder / "model").method.faint_points


@pytest.mark.parametrize("version", VERSIONS[1:])  # format 1 could not be taught
def test_an_old_taught_model_keeps_its_lesson_and_knows_its_photos(version, tmp_path):
    taught = cvi_batch.load_model(RELEASED / version / "taught.safetensors")
    assert [taught.grade(leg(band).pixels)["urgency"] for band in (1, 2, 5)] == ["mild", "moderate", "ulcer"]
    with pytest.raises(cvi_batch.InputError, match="Left out: 5 trained_on"):
        first_five = cvi_batch.draw(tmp_path / "legs", per_band=1, seed=5)
        cvi_batch.evaluate(first_five, tmp_path / "out", model=RELEASED / version / taught.name, scheduler="sync")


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
    rewrite = parquet.rewrite
    with monkeypatch.context() as dying, pytest.raises(SystemExit):
        dying.setattr(parquet, "rewrite", lambda url, change: sys.exit(rewrite(url, change)))
        upkeep.recover(folder)
    assert folder.format_version() == 1
    upkeep.recover(folder)
    assert list(pd.read_parquet(folder.snapshot).urgency) == list(pd.read_parquet(f"{folder.url}/parts").urgency)


def test_a_grade_that_format_1_gave_up_for_a_failure_comes_back_and_its_signatures_go(tmp_path):
    folder = shutil.copytree(RELEASED / "v1/scores", tmp_path / "scores")
    old = pq.read_table(folder / "current.parquet")
    failure = {"status": "failed", "reason": "unreadable", "label": None, "band": None, "sha256": None}
    failure |= {"run_id": "000002-20270102T010000Z", "inputs": '{"path": "https://host/a.jpg?Signature=S3CRET"}'}
    rows = [row | failure if row["image"] == "severe.jpg" else row for row in old.to_pylist()]
    part = f"{failure['run_id']}.0000000.parquet"
    schema = old.schema.with_metadata({"format_version": "1", "about": json.dumps({"last_part": part, "inputs": []})})
    pq.write_table(pa.Table.from_pylist(rows, schema), folder / "current.parquet")
    pq.write_table(
        pa.Table.from_pylist([row for row in rows if row["status"] == "failed"], schema), folder / "parts" / part
    )
    cvi_batch.forget(folder, image="bad.jpg")
    assert labels(folder) == {"mild.jpg": "mild", "severe.jpg": "severe"}
    assert "S3CRET" not in everything_in(folder)


def test_an_old_deep_model_grades_as_it_did(backbone, old, tmp_path):
    source = folder_of(tmp_path / "in", {f"{band}.png": encode(leg(band).pixels, "PNG") for band in range(1, 6)})
    cvi_batch.score(source, tmp_path / "out", model=old / "deep/model.safetensors", scheduler="sync")
    moves = []
    for then, now in zip(read_csv(old / "deep/scores.csv"), scores(tmp_path / "out").values(), strict=True):
        for name in ("image", "model_id", "status", "reason", "label"):
            assert now[name] == then[name]
        moves.append(max(abs(float(now[name]) - float(then[name])) for name in ("p_mild", "p_moderate", "p_severe")))
    *others, closest_call = sorted(moves)
    assert max(others) < 0.03
    assert closest_call < 0.2  # under format 1, changing a few of its pixels by one level moves it by 0.15


def test_an_old_deep_store_describes_as_it_did_takes_more_photos_and_trains(backbone, tmp_path):
    path, source = shutil.copytree(RELEASED / "v1/deep/store.zarr", tmp_path / "store"), tmp_path / "drawn"
    about = json.loads((path / "zarr.json").read_text())
    about["attributes"]["source"] = str(source)
    (path / "zarr.json").write_text(json.dumps(about))
    cvi_batch.draw(source, per_band=3)

    opened = store.Store(str(path))
    method = opened.with_encoder(opened.method)
    ((then, _),) = opened.read(np.array([9]), method.layout)
    with one_thread_for_a_photo():
        now = method.describe(decode((source / opened.dataset.image.values[9]).read_bytes(), method.side))
    # They are the same to the last bit on the processor that made the store. Another leg differs by 0.09.
    assert np.abs(method.embed(now) - method.embed(then)).mean() < 0.05

    summary = cvi_batch.extract(source, path, settings={"scales": 28, "views": 0, "blocks": 2}, scheduler="sync")
    assert summary.by_status == {"described": 15}
    angles = cvi_batch.open_store(path).facts.sel(fact="skin_angle").values  # of rows that were written just now
    assert angles[9] == pytest.approx(method.facts(now).skin_angle, abs=0.05)
    model = cvi_batch.train(path, tmp_path / "model")
    assert (model.format_version, model.assess(Photo(leg(5).pixels))[1].probabilities.argmax()) == (2, 2)
