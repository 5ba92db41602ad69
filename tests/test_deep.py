"""`deep-semantic` on drawn legs. Its accuracy on real ones is in test_real_uploads.py."""

import cv2
import numpy as np
import pytest
import xarray
from sklearn.svm import LinearSVC

import cvi_batch
from cvi_batch.clinical import NORMAL, RETICULAR, ULCER
from cvi_batch.imaging.photo import Annotation
from cvi_batch.learning.arrays import softmax
from cvi_batch.methods import cvi
from cvi_batch.methods.deep_semantic import DeepSemantic
from cvi_batch.methods.deep_semantic.frame import Framing, frame, small_mask
from cvi_batch.methods.deep_semantic.network import fit_network, given_shares, gradients, logits
from cvi_batch.methods.deep_semantic.ordinal import cascade_probabilities, fit_cascade
from cvi_batch.methods.deep_semantic.pooled_concepts import pool
from cvi_batch.synthetic.camera import shoot
from cvi_batch.synthetic.scene import Scene
from tests.helpers import drawn_people, leg, read_csv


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


def test_a_network_learns_shares():
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 2)).astype(np.float32)
    shares = softmax(np.column_stack([x, np.zeros(len(x))]))
    network = fit_network(x, shares, np.arange(len(x)), 16, 1500, 0, target=given_shares)
    assert np.abs(softmax(logits(network, x)) - shares).mean() < 0.03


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
    assert cvi.worst(np.array([0, 1]), "severe") == ULCER
    assert cvi.worst(np.array([0, 1]), "mild") == NORMAL
    assert cvi.worst(np.array([0, 0]), "mild") == RETICULAR


@pytest.mark.parametrize("turned", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_patch_labels_follow_the_lesion_through_a_scene_and_its_frame(seed, turned):
    pixels = np.where(leg(5).finding[..., None], np.uint8([20, 20, 230]), leg(5).pixels)
    scene = shoot(
        Scene.of(pixels, leg(5).mask, leg(5).finding * np.uint8(5)),
        np.random.default_rng(seed),
        700,
        harsh=True,
        cut_out=True,
    )
    framed = frame(scene.pixels, small_mask(scene.leg, scene.size), Framing(14, (320, 410), 500, turned))
    marked = Annotation({0: scene.marks}).concepts(14, framed.boxes) == 5
    colours = cv2.resize(framed.pixels, framed.wanted.shape[::-1], interpolation=cv2.INTER_AREA)[framed.wanted]
    assert marked.sum() > 3
    assert (colours[marked, 2] > colours[marked, 0]).mean() > 0.8


@pytest.mark.parametrize("change", [np.rot90, np.fliplr, np.flipud])
def test_a_turned_or_mirrored_leg_is_stood_upright_the_same(change):
    first, second = (
        frame(
            turn(leg(3).pixels).copy(),
            small_mask(mask := turn(leg(3).mask), mask.shape[::-1]),
            Framing(14, (320, 410), 500, True),
        )
        for turn in (np.asarray, change)
    )
    assert np.abs(first.pixels.astype(int) - second.pixels).mean() < 1


@pytest.fixture(scope="module")
def deep_store(backbone, drawn, tmp_path_factory):
    path = tmp_path_factory.mktemp("deep") / "s.zarr"
    settings = {"views": 4, "area": (60, 60), "finder": "fit", "finder_scenes": 4}
    cvi_batch.extract(drawn, path, settings=settings, people=drawn_people(path.parent / "people"), scheduler="sync")
    return path


def test_views_name_their_photo_and_carry_its_labels(deep_store):
    data = xarray.open_zarr(deep_store, consolidated=False).load()
    view = data.sel(image="imagedata/4/drawn-0001.png#view2")
    assert (view.parent.item(), view.label.item(), view.concept.max()) == ("imagedata/4/drawn-0001.png", "severe", 4)
    assert (data.sizes["image"], set(data.status.values)) == (150, {"described"})
    assert data.label.sel(image="imagedata/1/drawn-0001.png#view3").item() == "severe"  # it was given a wound
    assert data.label.sel(image="imagedata/5/drawn-0001.png#view4").item() == "mild"  # a healthy person stood in


def test_a_coarse_patch_is_the_mean_of_the_fine_ones_in_it(deep_store):
    photo = xarray.open_zarr(deep_store, consolidated=False).isel(image=1).load()
    fine, coarse = photo.sel(scale=14), photo.sel(scale=28, patch=3)
    centres = (fine.boxes.values[:, :2] + fine.boxes.values[:, 2:]) / 2
    inside = ((centres > coarse.boxes.values[:2]) & (centres < coarse.boxes.values[2:])).all(1)
    assert 1 < inside.sum() <= 4
    np.testing.assert_allclose(fine.features.values[inside].astype(float).mean(0), coarse.features, atol=0.03)


def test_a_store_is_not_filled_with_other_people(deep_store, drawn):
    settings = xarray.open_zarr(deep_store, consolidated=False).attrs["settings"]
    with pytest.raises(cvi_batch.InputError, match="other people"):
        cvi_batch.extract(drawn, deep_store, settings=settings, scheduler="sync")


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
    assert (metrics["images"], len(tested), len(seen[0])) == (30, 10, 100)
    assert not tested & {image.split("#")[0] for image in images[seen[0].rows]}
    assert metrics["accuracy"] >= 0.7
