"""Opening a store."""

import shutil

import pytest
import xarray
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score

import cvi_batch
from cvi_batch import InputError


@pytest.mark.filterwarnings("ignore:Failed to open Zarr store with consolidated")
def test_plain_xarray_reads_the_store(store):
    data = xarray.open_zarr(store)
    assert data.features.dims == ("image", "scale", "patch", "feature")
    assert data.scale.values.tolist() == [15, 25, 50]
    assert data.attrs["format_version"] == 2
    one = data.sel(image="imagedata/5/drawn-0000.png", scale=25).load()
    assert one.label.item() == "severe"
    assert int((~one.padding).sum()) == 280
    assert (one.features.sel(feature="y_mean").isnull() == (one.padding | one.background)).all()


def test_open_store_is_lazy_and_its_labels_go_straight_into_scikit_learn(store_copy):
    data = cvi_batch.open_store(store_copy)
    x = data.features.sel(scale=50, feature=["cr_mean", "y_mean"]).max("patch")
    folds = StratifiedGroupKFold(2).split(x, data.label.values, data.sha256.values)
    assert cross_val_score(LinearDiscriminantAnalysis(), x.values, data.label.values, cv=folds).mean() > 0.5
    assert data.isel(image=data.label == "moderate").sizes["image"] == 6
    shutil.rmtree(store_copy / "features")
    assert data.features.isnull().all()  # so nothing had been read


def test_open_store_refuses_a_store_that_has_lost_a_chunk(store_copy):
    next((store_copy / "features").glob("c.1*")).unlink()
    with pytest.raises(InputError, match="missing chunk"):
        cvi_batch.open_store(store_copy)
