"""The encoders, on sets of descriptors."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from cvi_batch.estimators import BagOfWords, CalibratedSvm, FisherVector, Vlad
from cvi_batch.methods.description import Description
from cvi_batch.methods.fisher import Fisher
from cvi_batch.methods.samples import Sample, Samples

RNG = np.random.default_rng(0)
# The classes have the same mean descriptor, and differ only in spread.
LABELS = np.array(12 * ["smooth", "rough"])
SETS = [RNG.normal(0, 3 if label == "rough" else 1, (RNG.integers(20, 40), 4)) for label in LABELS]
PADDED = np.stack([np.vstack([x, np.full((40 - len(x), 4), np.nan)]) for x in SETS])


@pytest.mark.parametrize(("kind", "encoding"), [(BagOfWords, "words"), (Vlad, "vlad"), (FisherVector, "fisher")])
def test_an_encoder_gives_the_pyramid_that_the_method_gives(kind, encoding):
    method = Fisher(descriptor="intensity", scales=24, patches=40, encoding=encoding, vocabulary=3, components=5)
    rng = np.random.default_rng(0)
    descriptions = [Description.blank(method.layout) for _ in range(8)]
    for description in descriptions:
        description.fill(0, rng.random((30, 4)), rng.normal(size=(30, 64)))
    rows = np.arange(8)
    samples = Samples(
        ("a", "b"), lambda some: (Sample(descriptions[row], None) for row in some), rows, rows, rows % 2, rows, rows < 0
    )
    fitted = method.fit(samples, seed=3)

    x = np.array([np.dstack([one.features, (one.boxes[..., :2] + one.boxes[..., 2:]) / 2]) for one in descriptions])
    encoder = kind(3, n_components=5, layers=2, random_state=3)
    expected = [method.vector(fitted.pca, fitted.codebook, description) for description in descriptions]
    np.testing.assert_allclose(encoder.fit_transform(x), expected, atol=1e-5)
    assert len(set(encoder.get_feature_names_out())) == len(expected[0])


def test_every_form_of_the_same_sets_gives_the_same_vectors():
    expected = FisherVector(3).fit_transform(SETS)
    by_scale = xarray.DataArray(PADDED.reshape(24, 2, 20, 4)).chunk(dim_0=5)
    for form in (PADDED, by_scale, pd.Series(SETS), [x.tolist() for x in SETS]):
        np.testing.assert_array_equal(FisherVector(3).fit_transform(form), expected)


def test_a_codebook_of_pooled_descriptors_counts_the_words_of_sets():
    encoder = BagOfWords(5).fit(np.vstack(SETS))
    for x, vector in zip(SETS, encoder.transform(PADDED), strict=True):
        counts = np.bincount(cdist(encoder.pca_(x), encoder.codebook_.means).argmin(1), minlength=5)
        np.testing.assert_allclose(vector**2 * len(x), counts, rtol=1e-5)


def test_a_name_says_what_its_value_measures():
    spread = FisherVector(1).set_output(transform="pandas").fit_transform(PADDED).filter(like="spread")
    assert ((spread.mean(axis=1) > 0) == (LABELS == "rough")).all()
    top_right = [np.hstack([x, np.tile([0.9, 0.1], (len(x), 1))]) for x in SETS]
    vectors = BagOfWords(1, layers=2).set_output(transform="pandas").fit_transform(top_right)
    assert vectors.columns[vectors.any()].tolist() == ["layer0_row0_column0_word0", "layer1_row0_column1_word0"]


def test_a_search_takes_a_lazy_array_and_its_best_pipeline_can_be_pickled():
    pipeline = make_pipeline(FisherVector(), CalibratedSvm(cv=2)).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"fishervector__n_words": [1, 2]}, cv=GroupKFold(2), error_score="raise")
    search.fit(xarray.DataArray(PADDED).chunk(dim_0=12), LABELS, groups=np.arange(24) // 2)
    assert search.best_score_ > 0.9
    assert pickle.loads(pickle.dumps(search.best_estimator_)).score(SETS, LABELS) > 0.9


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (np.full((3, 4), np.nan), "Photo 24 of X has no descriptors"),
        (np.empty((0, 4)), "Photo 24 of X has no descriptors"),
        ([[1, 2, 3, np.nan]], "Photo 24 of X has NaN"),
        ([[1, 2, 3, np.inf]], "infinity"),
        (np.ones((3, 5)), r"shape \(3, 5\)"),
        ([list("abcd")], "not real numbers"),
    ],
)
def test_a_bad_photo_is_named(last, cause):
    with pytest.raises(ValueError, match=cause):
        Vlad(2).fit(SETS).transform([*SETS, last])


def test_sets_of_another_width_or_without_places_are_refused():
    with pytest.raises(ValueError, match="X has 3 features"):
        Vlad(2).fit(PADDED).transform(PADDED[..., :3])
    with pytest.raises(ValueError, match="its x and y"):
        Vlad(2, layers=2).fit(PADDED)
