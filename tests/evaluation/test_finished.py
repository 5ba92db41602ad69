"""`evaluate --model`."""

import json

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import cohen_kappa_score, f1_score

import cvi_batch
from cvi_batch import InputError
from tests.helpers import ROOT, cli, encode, folder_of, jpeg, read_csv, scores


def measure(source, out, model):
    return cvi_batch.evaluate(source, out, model=model, scheduler="sync")


@pytest.fixture(scope="module")
def source(drawn, tmp_path_factory):
    """Two photos from each of 8 patients. A doctor calls one moderate leg severe, and one ulcer mild."""
    labels = {1: "C0", 3: "moderate", 4: "Severe", 5: "Ulcer"}
    files, lines = {"junk.jpg": b"?", "wall.jpg": encode(np.full((700, 250, 3), 99, np.uint8))}, ["path,label,patient"]
    for n in range(16):
        band = [1, 3, 4, 5][n % 4]
        files[f"{n:02}.jpg"] = jpeg(band, 904 + n // 4)
        lines.append(f"{n:02}.jpg,{ {1: 'severe', 3: 'mild'}.get(n, labels[band]) },p{n // 2}")
    learned = Image.open(drawn / "imagedata/5/drawn-0002.png").convert("RGB")
    files["copy.jpg"] = encode(learned.transpose(Image.FLIP_LEFT_RIGHT).resize((200, 560)), quality=80)
    files |= {"sister.jpg": jpeg(2), "blank.jpg": jpeg(2, 905), "unlisted.jpg": jpeg(2, 906)}
    lines += ["copy.jpg,severe,old", "sister.jpg,mild,OLD", "blank.jpg,,p9", "junk.jpg,mild,p9", "wall.jpg,severe,p9"]
    return folder_of(tmp_path_factory.mktemp("source"), files | {"manifest.csv": "\n".join(lines)})


@pytest.fixture(scope="module")
def measured(source, model, tmp_path_factory):
    out = tmp_path_factory.mktemp("measured")
    measure(source, out, model)
    return out


def test_each_new_photo_is_tested_once_with_the_grade_that_score_gives(measured, source, score, tmp_path):
    metrics, rows = json.loads((measured / "metrics.json").read_text()), read_csv(measured / "predictions.csv")
    score(source / "manifest.csv", tmp_path)
    for row in rows:
        assert all(row[name] == scores(tmp_path)[row["image"]][name] for name in ("status", "label", "p_severe"))
    assert metrics["left_out"] == dict.fromkeys(
        ("trained_on", "patient_trained_on", "unlabelled", "not_an_image", "not in the manifest"), 1
    )
    assert (metrics["images"], metrics["patients"], metrics["rejected"], len(rows)) == (17, 9, 1, 17)
    truth, given = ([row[name] for row in rows] for name in ("truth", "label"))
    assert metrics["accuracy"] == pytest.approx(14 / 17)
    assert metrics["kappa"] == pytest.approx(cohen_kappa_score(truth, given), abs=1e-6)
    assert metrics["f1_macro"] == pytest.approx(
        f1_score(truth, given, labels=metrics["classes"], average="macro"), 1e-5
    )
    assert all(low < metrics[name] <= high for name, (low, high) in metrics["intervals"].items())


def test_the_safety_figure_counts_a_severe_leg_that_was_called_moderate(measured):
    metrics = json.loads((measured / "metrics.json").read_text())
    missed = metrics["severe_missed"]
    assert [missed[name] for name in ("of", "count", "not_sent_to_review", "rejected")] == [9, 1, 1, 1]
    assert (metrics["severe_called_mild"]["count"], metrics["false_alarms"]["count"]) == (0, 1)
    page = " ".join((measured / "report.html").read_text().split())
    assert "Of 9 photos of severe legs, <b>1 got a lower grade</b>, and <b>1 of those went by without review" in page
    assert page.index("severe, called moderate") < page.index("mild, called severe")


def test_a_store_gives_the_figures_of_its_source_and_two_models_can_be_compared(measured, source, model, tmp_path):
    cvi_batch.extract(source, tmp_path / "s", base=model, scheduler="sync")
    from_store, from_source = measure(tmp_path / "s", tmp_path / "a", model), cvi_batch.inspect(measured)
    assert all(from_store[name] == from_source[name] for name in ("splits_id", "accuracy", "auc_macro", "review"))
    comparison = cvi_batch.compare([measured, tmp_path / "a"], tmp_path / "comparison")
    assert "cannot tell" in comparison["verdict"]


def test_the_photos_that_it_learned_from_leave_nothing_to_test(drawn, model, tmp_path):
    with pytest.raises(InputError, match="Left out: 6 trained_on"):
        (tmp_path / "severe").symlink_to(drawn / "imagedata/5")
        measure(tmp_path, tmp_path / "out", model)


def test_an_old_model_is_said_to_have_no_record_and_workers_give_the_same_figures(source, tmp_path):
    old = ROOT / "tests/released/v1/model.safetensors"
    assert cli("evaluate", source, "--model", old, "--out", tmp_path / "a", "--workers", 1).exit_code == 0
    metrics = measure(source, tmp_path / "b", old)
    assert metrics == json.loads((tmp_path / "a/metrics.json").read_text())
    assert "does not say which photos" in metrics["protocol_note"]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("eczema", [], "no grade for the labels 'eczema'"),
        ("2", [], "no grade for the labels '2'"),
        ("", [], "no labelled photo"),
        ("mild", ["--folds", 3], "tested as it is"),
    ],
)
def test_what_cannot_be_measured_is_refused_with_the_cause(model, tmp_path, labels, options, message):
    source = folder_of(tmp_path / "in", {"a.jpg": jpeg(), "manifest.csv": f"path,label\na.jpg,{labels}\n"})
    done = cli("evaluate", source, "--model", model, "--out", tmp_path / "out", *options)
    assert (done.exit_code, message in done.stderr, (tmp_path / "out").exists()) == (2, True, False)
    assert "name it with --model" in cli("evaluate", source, "--out", tmp_path / "out").stderr
