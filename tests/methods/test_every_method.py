"""What holds for every method."""

import pickle
import shutil
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
import zarr

import cvi_batch
from cvi_batch.methods import METHODS
from cvi_batch.storage.model import load_model
from cvi_batch.storage.store import Store
from tests.helpers import cli, encode, folder_of, need, read_csv, scores

SMALL = {
    "deep-semantic": {"views": 0, "scales": 28},
    "fisher": {"patches": 128, "vocabulary": 8},
    "symbolic": {"medoids": 40},
}


@pytest.mark.parametrize("method", METHODS)
def test_a_method_extracts_trains_saves_loads_and_scores_with_no_pickle(request, drawn, tmp_path, monkeypatch, method):
    if method in ("deep-semantic", "subspace"):
        request.getfixturevalue("backbone")
    settings = SMALL.get(method, {}) | ({"selection": False} if "semantic" in method else {})
    cvi_batch.extract(drawn, tmp_path / "s", method=method, settings=settings, scheduler="sync")
    trained = cvi_batch.train(tmp_path / "s", tmp_path / "m")
    with monkeypatch.context() as patch:
        for name in ("load", "loads", "dump", "dumps"):
            patch.setattr(pickle, name, None)
        loaded = load_model(tmp_path / "m")
    cvi_batch.score(drawn, tmp_path / "out", model=tmp_path / "m", scheduler="sync")
    data, rows = cvi_batch.open_store(tmp_path / "s"), scores(tmp_path / "out")
    assert (loaded.model_id, len(rows)) == (trained.model_id, 30)
    assert np.mean([rows[image]["label"] for image in data.image.values] == data.label.values) > 0.7
    (last,) = Store(str(tmp_path / "s")).read(np.array([29]), loaded.method.layout)
    stored = loaded.predict(last.description)
    assert float(rows[data.image.values[29]]["p_severe"]) == pytest.approx(stored.probabilities[2], abs=1e-4)
    nearest = cvi_batch.similar(drawn / "imagedata/5/drawn-0001.png", tmp_path / "s", tmp_path / "similar.html")[0]
    assert (nearest["image"] != "imagedata/5/drawn-0001.png", nearest["label"]) == (True, "severe")


@pytest.fixture(scope="module")
def patterns(tmp_path_factory):
    """Grey pictures that may have stripes and may have a disc. A quarter are unlabelled."""
    rng, files, lines = np.random.default_rng(0), {}, ["path,stripes,disc,kind,label"]
    for n in range(48):
        stripes, disc = n % 2, n // 2 % 2
        waviness = np.sin(np.arange(96)[:, None] / 9 + n)  # or stripes of one phase would be copies of each other
        picture = rng.normal(100, 10, (96, 96)) + stripes * 50 * np.sin(
            np.arange(96) / 2 + rng.uniform(0, 6) + waviness
        )
        if disc:
            cv2.circle(picture, rng.integers(38, 58, 2).tolist(), 25, 240, -1)
        files[f"{n}.png"] = encode(picture.clip(0, 255).astype(np.uint8), "PNG")
        lines.append(f"{n}.png,{stripes},{disc},s{stripes},s{stripes}d{disc}" if n < 36 else f"{n}.png,,,,")
    return folder_of(tmp_path_factory.mktemp("patterns"), files | {"m.csv": "\n".join(lines)}) / "m.csv"


def evaluated(patterns, tmp_path, method, settings, **options):
    cvi_batch.extract(patterns, tmp_path / "s", method=method, settings=settings, scheduler="sync")
    return cvi_batch.evaluate(tmp_path / "s", tmp_path / "out", repeats=1, scheduler="sync", **options)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("lrpm", {"filtered": True, "features": ["histograms", "polarity", "blobs"], "most_per_class": 5}),
        ("lrpm", {"classifier": "pca"}),
        ("fisher", {"descriptor": "sift+intensity", "encoding": "vlad", "vocabulary": 4}),
        ("fisher", {"descriptor": "liop", "encoding": "words", "vocabulary": 16, "layers": 3, "patches": 64}),
        ("fisher", {"descriptor": "sift", "detector": "multiscale-hessian", "vocabulary": 4}),
        ("symbolic", {"features": ["gabor", "statistics"], "medoids": 12, "levels": [10, 12], "neighbours": 3}),
        ("symbolic", {"representation": "pca"}),
        ("symbolic", {"representation": "raw", "neighbours": 5}),
    ],
)
def test_the_papers_variants_learn_grey_patterns(patterns, tmp_path, method, settings):
    assert evaluated(patterns, tmp_path, method, settings)["accuracy"] > 0.6


def test_a_hierarchy_is_evaluated_at_each_level(patterns, tmp_path):
    metrics = evaluated(patterns, tmp_path, "symbolic", {"hierarchy": ["kind", "disc"], "medoids": 30})
    assert metrics["classes"] == ["s0/0", "s0/1", "s1/0", "s1/1"]
    assert (metrics["levels"]["1"]["classes"], metrics["levels"]["1"]["accuracy"] >= metrics["accuracy"]) == (2, True)


def test_several_labels_and_unlabelled_rows_go_from_manifest_to_scores(backbone, patterns, tmp_path):
    metrics = evaluated(patterns, tmp_path, "subspace", {"labels": ["stripes", "disc"], "size": 56, "oblique": False})
    assert (list(metrics["per_label"]), len(metrics["per_class"]), metrics["left_out"]) == (
        ["stripes", "disc"],
        4,
        {"unlabelled": 12},
    )
    assert metrics["auc_macro"] > 0.9
    assert len(cvi_batch.train(tmp_path / "s", tmp_path / "m").fitted.representatives.bases) == 36 + 12
    cvi_batch.score(patterns, tmp_path / "scores", model=tmp_path / "m", scheduler="sync")
    for row in scores(tmp_path / "scores").values():
        assert row["label"] == (
            "+".join(name for name in ("disc", "stripes") if float(row[f"p_{name}"]) > 0.5) or "none"
        )


def test_a_fine_tuned_network_is_never_tested_on_what_it_saw_nor_refitted_for_new_images(patterns, tmp_path):
    need(find_spec("timm"), "PyTorch and timm")
    settings = {"network": "resnet18.a1_in1k", "size": 64, "epochs": [8, 1], "labels": ["stripes", "disc"]}
    manifest = (
        folder_of(patterns.parent, {"first.csv": "\n".join(patterns.read_text().splitlines()[:41])}) / "first.csv"
    )
    metrics = evaluated(manifest, tmp_path, "subspace", settings, folds=3)
    store = Store(str(tmp_path / "s"))
    seen = set(store.dataset.image.values[np.isin(store.dataset.content, store.seen_by_encoder.contents)])
    assert 8 < len(seen) <= metrics["left_out"]["seen_by_encoder"] == 36 - metrics["images"] < 24
    assert not seen & {row["image"] for row in read_csv(tmp_path / "out/predictions.csv")}
    manifest.write_text(patterns.read_text())
    cvi_batch.extract(manifest, tmp_path / "s", method="subspace", settings=settings, scheduler="sync")
    assert Store(str(tmp_path / "s")).attributes["encoder"] == store.attributes["encoder"]
    alone = cvi_batch.evaluate(
        tmp_path / "s", tmp_path / "out", repeats=1, settings={"classifier": "network"}, scheduler="sync"
    )
    assert alone["auc_macro"] > 0.8
    cvi_batch.train(tmp_path / "s", tmp_path / "m")
    assert cvi_batch.score(manifest, tmp_path / "scores", model=tmp_path / "m", scheduler="sync").by_status == {
        "scored": 48
    }

    replaced = shutil.copytree(patterns.parent, tmp_path / "replaced")
    store = shutil.copytree(tmp_path / "s", tmp_path / "again")
    zarr.open_group(store, mode="r+").attrs["source"] = str(replaced / manifest.name)
    for image in seen:
        (replaced / image).write_bytes(encode(255 - cv2.imread(str(replaced / image)), "PNG"))
    cvi_batch.extract(replaced / manifest.name, store, method="subspace", settings=settings, scheduler="sync")
    assert (
        cli("evaluate", store, "--out", tmp_path / "out", "--folds", 3, "--repeats", 1, "--scheduler", "sync").exit_code
        == 0
    )
    assert not seen & {row["image"] for row in read_csv(tmp_path / "out/predictions.csv")}
