"""Descriptors, detectors and encodings, each against an independent oracle."""

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture

from cvi_batch.features import sift
from cvi_batch.methods.fisher import descriptors, encodings
from cvi_batch.methods.fisher.detectors import detect
from tests.helpers import need
from tests.oracles import library, vlfeat
from tests.oracles.inputs import GREY, POINTS, TEXTURE, X


@pytest.fixture
def vl():
    need(vlfeat.PATH, "VLFeat")
    return vlfeat


def test_daisy_matches_scikit_image():
    points = np.stack(np.meshgrid(*[np.arange(15, 241, 45)] * 2), axis=-1).reshape(-1, 2)
    np.testing.assert_allclose(descriptors.daisy(GREY, points), library.dense_daisy(GREY, 45), atol=1e-5)


def test_sift_matches_opencv():
    np.testing.assert_allclose(sift.descriptors(GREY, POINTS), library.dense_sift(GREY, POINTS), atol=1.01 / 512)


def test_intensity_is_a_small_copy_of_the_patch():
    expected = [GREY[y - 11 : y + 13, x - 11 : x + 13].reshape(8, 3, 8, 3).mean((1, 3)).ravel() for x, y in POINTS]
    np.testing.assert_allclose(descriptors.intensity(GREY, POINTS) * 8 * 255, expected, rtol=1e-5)


def test_liop_matches_vlfeat(vl):
    patches = [TEXTURE[y - 20 : y + 21, x - 20 : x + 21] for x, y in POINTS]
    np.testing.assert_allclose(descriptors.liop(TEXTURE, POINTS), vl.liop(patches), atol=1e-5)


@pytest.mark.parametrize("detector", vlfeat.DETECTORS)
def test_a_detector_finds_what_vlfeats_finds(vl, detector):
    y, x = np.indices((200, 200))
    spots = [(50, 60, 3), (140, 50, 4), (60, 150, 5), (145, 140, 6)]
    picture = 30 + sum(200 * np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * s**2)) for a, b, s in spots)
    ours, theirs = detect(picture, detector), vl.detect(picture, detector)
    near = cdist(ours[:, :2], theirs[:, :2]) < 2.5
    assert near[:4].any(1).sum() >= 3  # VLFeat loses a peak that falls between two of its octaves
    assert near[:, :3].any(0).all()
    assert cdist([spot[:2] for spot in spots], ours[:, :2]).min(1).max() < 1.5
    if "multiscale" not in detector:
        assert (near & (np.abs(np.log(ours[:, 2:] / theirs[:, 2])) < 0.35))[:4].any(1).sum() >= 3


@pytest.mark.parametrize("detector", vlfeat.DETECTORS)
def test_a_white_mark_in_the_margin_hides_no_point_of_faint_tissue(detector):
    speckle = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(200, 300)), (0, 0), 2.5)
    scan = np.rint(40 + 4 * speckle / speckle.std()).astype(np.uint8)
    marked = scan.copy()
    marked[95:105, 270:280] = 255

    def in_tissue(grey):
        return (detect(grey, detector)[:, 0] < 180).sum()

    assert in_tissue(marked) >= 0.95 * in_tissue(scan) > 50


def whole(codebook, encoding, x=X):
    return encodings.encode(codebook, [(x, np.zeros((len(x), 2)))], encoding, 1)


def test_a_fisher_vector_matches_scikit_image_and_vlfeat(vl):
    mixture = GaussianMixture(4, covariance_type="diag", random_state=0).fit(X[::2].astype(float))
    codebook = encodings.Gaussians(mixture.means_, mixture.covariances_, mixture.weights_)
    theirs = np.abs(fisher_vector(X.astype(float), mixture)[4:]) ** 0.5  # its second half has the other sign
    np.testing.assert_allclose(np.abs(whole(codebook, "fisher")), theirs / np.linalg.norm(theirs), atol=1e-3)
    np.testing.assert_allclose(whole(codebook, "fisher"), vl.fisher(X, codebook), atol=1e-3)


def test_vlad_matches_vlfeat_and_words_are_counts(vl):
    np.testing.assert_allclose(whole(encodings.Words(X[:6]), "vlad"), vl.vlad(X, X[:6]), atol=1e-5)
    np.testing.assert_allclose(
        whole(encodings.Words(X[:6]), "words") ** 2 * 600, np.bincount(cdist(X, X[:6]).argmin(1)), rtol=1e-5
    )


def test_a_pyramid_in_batches_is_each_regions_own_encoding():
    codebook, places = encodings.fit_codebook(X, 3, "fisher", 0), np.random.default_rng(1).random((600, 2))
    pyramid = encodings.encode(codebook, zip(np.split(X, 6), np.split(places, 6), strict=True), "fisher", 2).reshape(
        5, -1
    )
    np.testing.assert_allclose(pyramid[0] * 2**0.5, whole(codebook, "fisher"), atol=2e-3)
    top_right = X[(places[:, 0] >= 0.5) & (places[:, 1] < 0.5)]
    np.testing.assert_allclose(pyramid[2] * 8**0.5, whole(codebook, "fisher", top_right), atol=2e-3)
