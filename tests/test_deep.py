"""`deep-semantic` on drawn legs. Its accuracy on real ones is in test_real_uploads.py."""

import cv2
import numpy as np
import pytest
import xarray
from sklearn.svm import LinearSVC

import cvi_batch
from cvi_batch.errors import Rejected
from cvi_batch.imaging.backdrops import backdrop
from cvi_batch.imaging.frame import frame, small_mask
from cvi_batch.imaging.photo import Annotation, Photo
from cvi_batch.imaging.scenes import Scene, compose
from cvi_batch.learning.network import fit_network, gradients, logits
from cvi_batch.learning.ordinal import cascade_probabilities, fit_cascade
from cvi_batch.methods import cvi
from cvi_batch.methods.deep_semantic import DeepSemantic
from cvi_batch.methods.pooled_concepts import pool
from cvi_batch.storage.model import load_model
from tests.helpers import leg, read_csv


def test_the_networks_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    x, allowed = rng.normal(size=(30, 5)), rng.random((30, 4)) < 0.4
    allowed[:, 0] |= ~allowed.any(1)
    network = {name: array.astype(float) for name, array in fit_network(x, allowed, np.arange(30), 7, 5, 0).items()}

    def loss(name, change):
        powers = np.exp(logits(network | {name: network[name] + change}, x))
        return -np.log((powers * allowed).sum(1) / powers.sum(1)).mean()

    for name, gradient in gradients(network, x, allowed).items():
        step = 1e-6 * rng.normal(size=gradient.shape)
        assert (loss(name, step) - loss(name, -step)) / 2 == pytest.approx((gradient * step).sum(), rel=1e-4)


def test_more_evidence_never_makes_a_grade_milder():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    x = rng.normal(size=(600, 3)) + np.column_stack([3 * (y > 0), 3 * (y > 1), -3 * y])
    cascade = fit_cascade(x, y, np.arange(600) % 4, [np.arange(3)] * 2, LinearSVC(C=0.1))
    assert (cascade["weights"] >= 0).all()
    assert np.mean([cascade_probabilities(cascade, row).argmax() for row in x] == y) > 0.85


def test_a_healthy_leg_beside_a_diseased_one_takes_nothing_from_its_evidence():
    rng = np.random.default_rng(0)
    diseased, healthy = rng.dirichlet(np.ones(6), 50), rng.dirichlet([50, 1, 1, 1, 1, 1], 400)
    alone, both = (pool(p, *np.zeros((3, len(p)))) for p in (diseased, np.vstack([diseased, healthy])))
    assert (both >= alone - 1e-9).all()


def test_normal_marks_on_a_severe_leg_do_not_make_the_rest_of_it_normal():
    assert cvi.worst(np.array([0, 1]), "severe") == cvi.ULCER
    assert cvi.worst(np.array([0, 1]), "mild") == cvi.NORMAL
    assert cvi.worst(np.array([0, 0]), "mild") == cvi.RETICULAR


@pytest.mark.parametrize("seed", range(6))
def test_patch_labels_follow_the_lesion_through_a_scene_and_its_frame(seed):
    pixels = np.where(leg(5).finding[..., None], np.uint8([20, 20, 230]), leg(5).pixels)
    scene = compose(Scene(pixels, leg(5).mask, leg(5).finding * np.uint8(5)), np.random.default_rng(seed), 700)
    framed = frame(scene.pixels, small_mask(scene.mask, scene.mask.shape[::-1]), 14, 1, 500)
    marked = Annotation({0: scene.marks}).concepts(14, framed.boxes) == 5
    colours = cv2.resize(framed.pixels, framed.wanted.shape[::-1], interpolation=cv2.INTER_AREA)[framed.wanted]
    assert marked.sum() > 3
    assert (colours[marked, 2] > colours[marked, 0]).mean() > 0.8


@pytest.mark.parametrize("change", [np.rot90, np.fliplr, np.flipud])
def test_a_turned_or_mirrored_leg_is_framed_the_same(change):
    first, second = (
        frame(turn(leg(3).pixels).copy(), small_mask(mask := turn(leg(3).mask), mask.shape[::-1]), 14, 1, 500)
        for turn in (np.asarray, change)
    )
    assert np.abs(first.pixels.astype(int) - second.pixels).mean() < 1


@pytest.mark.parametrize(
    ("pixels", "reason"),
    [
        (lambda: backdrop(np.random.default_rng(1), (500, 400)).clip(0, 255), "no_leg"),
        (lambda: leg().pixels // 10, "too_dark"),
        (lambda: leg().pixels[::7, ::7], "too_small"),
    ],
)
def test_an_unusable_photo_is_rejected_with_its_cause(backbone, pixels, reason):
    with pytest.raises(Rejected) as caught:
        load_model("cvi-deep").method.describe(Photo(np.ascontiguousarray(pixels(), np.uint8)))
    assert caught.value.reason == reason


@pytest.fixture(scope="module")
def deep_store(backbone, drawn, tmp_path_factory):
    path = tmp_path_factory.mktemp("deep") / "s.zarr"
    cvi_batch.extract(drawn, path, settings={"views": 2, "scales": 28, "finder": "fit"}, scheduler="sync")
    return path


def test_views_name_their_photo_and_carry_its_labels(deep_store):
    data = xarray.open_zarr(deep_store, consolidated=False).load()
    view = data.sel(image="imagedata/4/drawn-0001.png#view2")
    assert (view.parent.item(), view.label.item(), view.concept.max()) == ("imagedata/4/drawn-0001.png", "severe", 4)
    assert (data.sizes["image"], set(data.status.values)) == (90, {"described"})


@pytest.mark.parametrize("patch_labels", [True, False])
def test_views_train_with_their_photo_and_are_never_tested(deep_store, tmp_path, monkeypatch, patch_labels):
    seen, fit = [], DeepSemantic.fit
    monkeypatch.setattr(
        DeepSemantic, "fit", lambda self, samples, seed: seen.append(samples) or fit(self, samples, seed)
    )
    metrics = cvi_batch.evaluate(
        deep_store, tmp_path, repeats=1, settings={"patch_labels": patch_labels}, scheduler="sync"
    )
    images = xarray.open_zarr(deep_store, consolidated=False).image.values
    tested = {row["image"] for row in read_csv(tmp_path / "predictions.csv")}
    assert (metrics["images"], len(tested), len(seen[0])) == (30, 10, 60)
    assert not tested & {image.split("#")[0] for image in images[seen[0].rows]}
    assert metrics["accuracy"] >= 0.7
