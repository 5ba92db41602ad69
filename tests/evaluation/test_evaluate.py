import json

import numpy as np
import pytest

import cvi_batch
from cvi_batch import InputError
from cvi_batch.methods.samples import UNLABELLED
from cvi_batch.methods.semantic import Semantic
from tests.helpers import QUICK, encode, folder_of, jpeg, leg, read_csv


def evaluate(store, out, **options):
    return cvi_batch.evaluate(store, out, **{"repeats": 1, "scheduler": "sync", "settings": QUICK} | options)


@pytest.fixture
def fits(monkeypatch):
    """The samples given to each `fit`."""
    seen, fit = [], Semantic.fit
    monkeypatch.setattr(Semantic, "fit", lambda self, samples, seed: seen.append(samples) or fit(self, samples, seed))
    return seen


def test_the_figures_agree_with_the_predictions(store, tmp_path):
    metrics = evaluate(store, tmp_path, repeats=2)
    rows = read_csv(tmp_path / "predictions.csv")
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["images"], metrics["protocol"], len(rows)) == (30, "grouped", 20)
    assert metrics["accuracy"] == pytest.approx(np.mean([row["truth"] == row["label"] for row in rows]))
    assert metrics["accuracy"] > 0.8 > 0.5 > metrics["majority_accuracy"]
    assert np.sum(metrics["confusion"]) == 20
    assert metrics["severe_called_mild"]["of"] == 8
    assert metrics["concepts"]["15"]["accuracy"] > 0.8


def test_k_fold_tests_each_photo_once_and_never_trains_on_it(store, tmp_path, fits):
    evaluate(store, tmp_path, folds=3, settings=QUICK | {"scales": 50})
    assert len({row["image"] for row in read_csv(tmp_path / "predictions.csv")}) == 30
    assert np.bincount(np.concatenate([samples.rows for samples in fits])).tolist() == [2] * 30


def test_published_trains_on_test_patches_and_says_so_everywhere(store, tmp_path, fits, caplog):
    caplog.set_level("INFO")
    metrics = evaluate(store, tmp_path, protocol="published")
    hidden = fits[0][fits[0].labels == UNLABELLED]
    assert len(hidden) == 10
    assert all(marks.any() for _, marks in hidden)
    assert all(
        "LEAKY" in text for text in (metrics["protocol_note"], (tmp_path / "report.html").read_text(), caplog.text)
    )
    assert {row["protocol"] for row in read_csv(tmp_path / "predictions.csv")} == {"published"}


def test_patients_and_copies_stay_on_one_side_and_a_refused_leg_is_wrong(tmp_path, caplog):
    files, lines = (
        {"blank.jpg": encode(np.full((700, 250, 3), 99, np.uint8)), "junk.jpg": b"?"},
        ["path,label,patient"],
    )
    for n in range(6):
        band, label = (1, "mild") if n % 2 else (5, "severe")
        pixels = leg(band, n).pixels
        files |= {
            f"{n}a.png": encode(pixels, "PNG"),
            f"{n}b.bmp": encode(pixels, "BMP"),
            f"{n}c.jpg": jpeg(band, n + 9),
        }
        lines += [f"{n}a.png,{label},p{n}", f"{n}b.bmp,{label},", f"{n}c.jpg,{label},P{n}"]
    files["manifest.csv"] = "\n".join([*lines, "blank.jpg,severe,", "junk.jpg,mild,"])
    settings = {"scales": 50}
    cvi_batch.extract(
        folder_of(tmp_path / "in", files), tmp_path / "s", method="semantic", settings=settings, scheduler="sync"
    )
    metrics = evaluate(tmp_path / "s", tmp_path / "out", folds=3)
    rows = read_csv(tmp_path / "out/predictions.csv")
    assert (metrics["images"], metrics["groups"], metrics["rejected"]) == (19, 7, 1)
    assert metrics["left_out"] == {"not_an_image": 1}
    assert metrics["accuracy"] < 1
    assert len({(row["image"][0], row["fold"]) for row in rows}) == 7
    assert "no patch labels" in caplog.text
    assert metrics["settings"]["vocabulary"] == 100


@pytest.mark.parametrize(
    "settings",
    [
        {"selection": True},
        {"concept_kernel": "rbf", "severity_kernel": "quadratic", "severity_c": 1},
        {"concept_kernel": "cubic", "strategy": "one-vs-all"},
        {"vocabulary": 20},
    ],
)
def test_each_of_the_papers_comparisons_learns_the_drawn_legs(store, tmp_path, settings):
    assert evaluate(store, tmp_path, settings=QUICK | {"scales": 25} | settings)["accuracy"] >= 0.7


def test_a_setting_that_changes_features_needs_a_new_store(store, tmp_path):
    with pytest.raises(InputError, match="grey_world"):
        evaluate(store, tmp_path / "out", settings={"grey_world": False})
    assert not (tmp_path / "out").exists()
