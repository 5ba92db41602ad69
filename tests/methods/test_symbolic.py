"""Block features, medoids and symbol distances, each against an independent oracle, and what coarse cuts keep."""

from itertools import combinations

import kmedoids
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from cvi_batch.methods.symbolic import Symbolic, blocks, medoids, neighbours
from tests.methods.drawn_features import accuracy, samples_of
from tests.oracles import library
from tests.oracles.inputs import GREY, X


def test_block_features_match_scikit_image_and_scipy():
    np.testing.assert_allclose(blocks.block_features(GREY), library.block_features(GREY), rtol=1e-4, atol=1e-5)
    assert blocks.fractal(np.full((256, 256), 9, np.uint8)) == pytest.approx(2)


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


def test_the_value_difference_metric_and_the_votes_match_their_definitions():
    rng = np.random.default_rng(1)
    symbols, y = rng.integers(4, size=(60, 3)), rng.integers(3, size=60)

    def difference(first, second):
        given = [
            [(y[symbols[:, a] == row[a]] == c).mean() for a in range(3) for c in range(3)] for row in (first, second)
        ]
        return np.abs(np.subtract(*given)).sum()

    distances = neighbours.value_differences(
        neighbours.class_profiles(symbols[..., None], y, 4, 3, 0), symbols[0], symbols
    )
    np.testing.assert_allclose(distances, [difference(symbols[0], row) for row in symbols], atol=1e-5)
    theirs = KNeighborsClassifier(5, weights="distance").fit(X[:60], y).predict_proba(X[60:61])[0]
    np.testing.assert_allclose(neighbours.Neighbours(X[:60], y).votes(X[60], 5, 3), theirs, atol=1e-5)


def test_pam_reaches_the_cost_that_the_kmedoids_package_does():
    distances = cdist(X[:200], X[:200])
    theirs = kmedoids.fasterpam(distances, 60, init="build", n_cpu=1)
    assert distances[medoids.pam(distances, 60)].min(0).sum() == pytest.approx(theirs.loss)


def test_a_symbol_that_one_block_has_hardly_seen_means_what_it_does_in_the_others():
    first_block, second_block, y = [0, 1, 1, 1], [2, 2, 2, 2], np.array([0, 1, 1, 1])
    symbols = np.column_stack([first_block, second_block])[..., None]
    in_first, in_second = neighbours.class_profiles(symbols, y, 4, 2, 2)[..., 0]
    anywhere = np.array([1.25 / 2, 0.25 / 4, 1.25 / 5, 0.25])  # class 0's share, with one image of the prior
    np.testing.assert_allclose(in_first, ([1, 0, 0, 0] + 2 * anywhere) / [3, 5, 2, 2])
    np.testing.assert_allclose(in_second, ([0, 0, 1, 0] + 2 * anywhere) / [2, 2, 6, 2])


def test_a_coarse_cut_tells_classes_apart_where_single_link_chains_them_together():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 4
    textures = np.eye(4)[y, None] + 0.5 * rng.normal(size=(200, 16, 4))
    noise = rng.lognormal(-2, 0.7, (200, 16, 1)) * rng.normal(size=(200, 16, 48))  # a dense middle, and a thin fringe
    samples = samples_of(np.sinh(textures @ rng.normal(0, 0.5, (4, 48)) + noise), y)
    training, testing = samples[np.arange(100)], samples[np.arange(100, 200)]

    def reached(**settings):
        return accuracy(Symbolic(medoids=100, **settings), training, testing)

    assert reached(levels=25) > 0.9
    assert reached(levels=25, linkage="single") < 0.5
    assert reached(levels=(25, 50, 75, 100)) >= reached(levels=100) - 0.01
