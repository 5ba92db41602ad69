"""`deep-semantic` on drawn legs. Its accuracy on real ones is in test_real_uploads.py."""

import numpy as np
import pytest

import cvi_batch
from cvi_batch.imaging.decode import decode
from cvi_batch.learning.threads import one_thread_for_a_photo
from cvi_batch.methods.deep_semantic import DeepSemantic
from cvi_batch.storage.store import Store
from tests.helpers import drawn_people, read_csv


@pytest.fixture(scope="module")
def deep_store(backbone, drawn, tmp_path_factory):
    path = tmp_path_factory.mktemp("deep") / "s.zarr"
    settings = {"views": 4, "area": (60, 60), "finder": "fit", "finder_scenes": 4}
    cvi_batch.extract(drawn, path, settings=settings, people=drawn_people(path.parent / "people"), scheduler="sync")
    return path


def test_views_name_their_photo_and_carry_its_labels(deep_store):
    data = cvi_batch.open_store(deep_store).load()
    view = data.sel(image="imagedata/4/drawn-0001.png#view2")
    assert (view.parent.item(), view.label.item(), view.concept.max()) == ("imagedata/4/drawn-0001.png", "severe", 4)
    assert (data.sizes["image"], set(data.status.values)) == (150, {"described"})
    assert data.label.sel(image="imagedata/1/drawn-0001.png#view3").item() == "severe"  # it was given a wound
    assert data.label.sel(image="imagedata/5/drawn-0001.png#view4").item() == "mild"  # a healthy person stood in


def test_a_coarse_patch_is_the_mean_of_the_fine_ones_in_it(deep_store):
    photo = cvi_batch.open_store(deep_store).isel(image=0).load()
    fine, coarse = photo.sel(scale=14), photo.sel(scale=28, patch=3)
    centres = (fine.boxes.values[:, :2] + fine.boxes.values[:, 2:]) / 2
    inside = ((centres > coarse.boxes.values[:2]) & (centres < coarse.boxes.values[2:])).all(1)
    inside &= fine.features.sel(feature="look").values == 0
    assert 1 < inside.sum() <= 4
    np.testing.assert_allclose(fine.features.values[inside].astype(float).mean(0), coarse.features, atol=0.03)


def test_views_take_under_half_the_space_of_their_values(deep_store):
    data = cvi_batch.open_store(deep_store)
    whole_bytes = 2 * data.features.count(["scale", "patch", "feature"]).values
    stored = sum(path.stat().st_size for path in (deep_store / "features").iterdir())
    assert stored < whole_bytes @ np.where(data.parent == "", 1, 0.45)


def test_a_store_is_not_filled_with_other_people(deep_store, drawn):
    settings = cvi_batch.open_store(deep_store).attrs["settings"]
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
    images = cvi_batch.open_store(deep_store).image.values
    tested = {row["image"] for row in read_csv(tmp_path / "predictions.csv")}
    assert (metrics["images"], len(tested), len(seen[0])) == (30, 10, 100)
    assert not tested & {image.split("#")[0] for image in images[seen[0].rows]}
    assert metrics["accuracy"] >= 0.7


def test_facts_stand_beside_the_features_and_are_those_that_describe_gives(deep_store, drawn):
    data, store = cvi_batch.open_store(deep_store), Store(str(deep_store))
    method, image = store.with_encoder(store.method), "imagedata/3/drawn-0000.png"
    with one_thread_for_a_photo():
        facts = method.facts(method.describe(decode((drawn / image).read_bytes(), method.side)))
    assert not set(data.fact.values) & set(data.feature.values)
    assert data.facts.sel(image=image, fact="skin_angle").compute().item() == facts.skin_angle
