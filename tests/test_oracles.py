"""The other four methods' descriptors, encodings and distances, each against an independent oracle."""

from itertools import combinations

import cv2
import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist
from skimage.feature import fisher_vector
from sklearn.ensemble import RandomForestClassifier
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import library, vlfeat
from cvi_batch.features import sift
from cvi_batch.learning import medoids
from cvi_batch.learning.targets import Targets, all_classes
from cvi_batch.methods.fisher import descriptors, encodings
from cvi_batch.methods.fisher.detectors import detect
from cvi_batch.methods.lrpm import blobworld
from cvi_batch.methods.lrpm.mixture import fit_mixture
from cvi_batch.methods.subspace import forest, grassmann
from cvi_batch.methods.symbolic import blocks, neighbours
from tests.helpers import need

RNG = np.random.default_rng(0)
TEXTURE = cv2.normalize(cv2.GaussianBlur(RNG.normal(size=(256, 256)), (0, 0), 1.5), None, 0, 255, cv2.NORM_MINMAX)
GREY = TEXTURE.astype(np.uint8)
POINTS = np.array([[22, 27], [122, 62], [232, 232]])
X = (RNG.normal(size=(600, 5)) + 3 * RNG.integers(2, size=(600, 5))).astype(np.float32)


@pytest.fixture
def vl():
    need(vlfeat.PATH, "VLFeat")
    return vlfeat


@pytest.mark.parametrize("sigma", [0.5, 2, 3.5])
def test_blobworld_texture_matches_its_definition(sigma):
    dy, dx = np.gradient(TEXTURE[:60, :80].astype(np.float32) / 255)
    np.testing.assert_allclose(blobworld.texture_at(dx, dy, sigma), library.texture_at(dx, dy, sigma), atol=2e-3)


def test_an_edge_has_polarity_and_stripes_have_none():
    x = np.tile(np.arange(64), (64, 1))
    assert blobworld.texture((x > 32).astype(float))[1:, 30, 32] == pytest.approx([1, 1], abs=0.01)
    _, anisotropy, polarity = blobworld.texture(np.sin(x * np.pi / 2))[:, 20:44, 20:44].mean((1, 2))
    assert (anisotropy > 0.99, polarity < 0.1) == (True, True)


def test_the_small_mixture_matches_scikit_learn():
    start = fit_mixture(X.astype(float), np.eye(3)[np.arange(600) % 3], 1)
    initial = {
        "weights_init": start.weights,
        "means_init": start.means,
        "precisions_init": np.linalg.inv(start.covariances),
    }
    with pytest.warns(match="converge"):
        theirs = GaussianMixture(3, max_iter=11, tol=0, reg_covar=1e-4, **initial).fit(X.astype(float))
    ours = fit_mixture(X.astype(float), np.eye(3)[np.arange(600) % 3])
    np.testing.assert_allclose(ours.covariances, theirs.covariances_, atol=1e-6)
    assert ours.log_likelihood == pytest.approx(600 * theirs.score(X))


def test_block_features_match_scikit_image_and_scipy():
    np.testing.assert_allclose(blocks.block_features(GREY), library.block_features(GREY), rtol=1e-4, atol=1e-5)
    assert blocks.fractal(np.full((256, 256), 9, np.uint8)) == pytest.approx(2)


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


def whole(codebook, encoding, x=X):
    return encodings.encode(codebook, [(x, np.zeros((len(x), 2)))], encoding, 1)


def test_a_fisher_vector_matches_scikit_image_and_vlfeat(vl):
    mixture = GaussianMixture(4, covariance_type="diag", random_state=0).fit(X[::2].astype(float))
    codebook = {"means": mixture.means_, "variances": mixture.covariances_, "weights": mixture.weights_}
    theirs = np.abs(fisher_vector(X.astype(float), mixture)[4:]) ** 0.5  # its second half has the other sign
    np.testing.assert_allclose(np.abs(whole(codebook, "fisher")), theirs / np.linalg.norm(theirs), atol=1e-3)
    np.testing.assert_allclose(whole(codebook, "fisher"), vl.fisher(X, codebook), atol=1e-3)


def test_vlad_matches_vlfeat_and_words_are_counts(vl):
    np.testing.assert_allclose(whole({"means": X[:6]}, "vlad"), vl.vlad(X, X[:6]), atol=1e-5)
    np.testing.assert_allclose(
        whole({"means": X[:6]}, "words") ** 2 * 600, np.bincount(cdist(X, X[:6]).argmin(1)), rtol=1e-5
    )


def test_a_pyramid_in_batches_is_each_regions_own_encoding():
    codebook, places = encodings.fit_codebook(X, 3, "fisher", 0), RNG.random((600, 2))
    pyramid = encodings.encode(codebook, zip(np.split(X, 6), np.split(places, 6), strict=True), "fisher", 2).reshape(
        5, -1
    )
    np.testing.assert_allclose(pyramid[0] * 2**0.5, whole(codebook, "fisher"), atol=2e-3)
    top_right = X[(places[:, 0] >= 0.5) & (places[:, 1] < 0.5)]
    np.testing.assert_allclose(pyramid[2] * 8**0.5, whole(codebook, "fisher", top_right), atol=2e-3)


@pytest.mark.parametrize("rank", [1, 3])
def test_geodesic_distances_match_scipy(rank):
    sets = RNG.normal(size=(4, rank, 12))
    bases = np.array([grassmann.subspace(vectors, rank) for vectors in sets])
    expected = [np.linalg.norm(subspace_angles(sets[0].T, vectors.T)) for vectors in sets]
    np.testing.assert_allclose(grassmann.geodesic_distances(bases[0], bases), expected, atol=1e-6)


def test_a_forest_of_arrays_matches_scikit_learn():
    y = (X[:, 0] > 1.5).astype(int) + (X[:, 1] > 1.5)
    theirs = RandomForestClassifier(20, min_samples_leaf=forest.LEAF, random_state=0).fit(X[:500], y[:500])
    ours = forest.fit_forest(X[:500], y[:500], 20, 0)
    np.testing.assert_allclose(
        [forest.forest_probabilities(ours, row) for row in X[500:]], theirs.predict_proba(X[500:]), atol=1e-6
    )


def test_only_dependent_labels_share_a_forest():
    flags = np.column_stack([np.arange(200) % 2, np.arange(200) // 2 % 2, np.arange(200) % 2 == 0])
    assert forest.dependent_groups(flags).tolist() == [0, 1, 0]


def test_a_combination_is_the_labels_that_are_more_likely_than_not():
    targets = Targets(all_classes(["a"], ["a", "b"]), ("a", "b"))
    p = np.array([0.35, 0.3, 0.3, 0.05])
    assert targets.classes == ("a", "a+b", "b", "none")
    assert (targets.reported(p).tolist(), targets.decide(p)) == (pytest.approx([0.65, 0.6]), 1)


@pytest.mark.parametrize("seed", range(5))
def test_no_swap_improves_pam_and_clara_matches_exhaustive_search_on_clusters(seed):
    rng = np.random.default_rng(seed)
    distances = cdist(*[rng.normal(size=(30, 2))] * 2)
    found = set(medoids.pam(distances, 5))
    swaps = [list(found - {old} | {new}) for old in found for new in set(range(30)) - found]
    assert min(distances[swap].min(0).sum() for swap in swaps) >= distances[list(found)].min(0).sum() - 1e-9
    x = rng.normal(size=(24, 2)) + 12 * np.eye(3, 2)[np.arange(24) % 3]
    best = min(combinations(range(24), 3), key=lambda chosen: cdist(x[list(chosen)], x).min(0).sum())
    assert sorted(medoids.clara(x, 3, seed)) == list(best)


def test_k_medians_ignores_an_outlier():
    x = np.array([[0.0], [1], [2], [100], [101], [102], [103], [150]])
    assert x[medoids.k_medians(x, 2, 0), 0].tolist() == [1, 102]


def test_the_value_difference_metric_and_the_votes_match_their_definitions():
    symbols, y = RNG.integers(4, size=(60, 3)), RNG.integers(3, size=60)

    def difference(first, second):
        given = [
            [(y[symbols[:, a] == row[a]] == c).mean() for a in range(3) for c in range(3)] for row in (first, second)
        ]
        return np.abs(np.subtract(*given)).sum()

    distances = neighbours.value_differences(neighbours.class_profiles(symbols, y, 4, 3), symbols[0], symbols)
    np.testing.assert_allclose(distances, [difference(symbols[0], row) for row in symbols], atol=1e-5)
    theirs = KNeighborsClassifier(5, weights="distance").fit(X[:60], y).predict_proba(X[60:61])[0]
    np.testing.assert_allclose(neighbours.votes(cdist(X[60:61], X[:60])[0], y, 5, 3), theirs, atol=1e-5)
